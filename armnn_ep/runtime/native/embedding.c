// A program may register the library by its path alone, and need not be a Python program at all.
// Then this starts the interpreter of the environment that the library lies in.
#include "abi.h"

enum { OLDEST_MINOR = 11, NEWEST_MINOR = 40 };  // of Python 3

static char problem[2 * PATH_BYTES], package[PATH_BYTES], interpreter[PATH_BYTES];

#define FORMAT(text, ...) (snprintf(text, sizeof text, __VA_ARGS__), text)

static char *last(char *text, const char *part) {
  char *found = NULL;
  for (char *next = text; (next = strstr(next, part)); ++next) found = next;
  return found;
}

// A venv's pyvenv.cfg names the folder of the interpreter that it was made from.
static bool read_home(const char *environment, char *home) {
  char text[PATH_BYTES];
  FILE *file = open_to_read(FORMAT(text, "%s/pyvenv.cfg", environment));
  bool is_found = false;
  while (file && !is_found && fgets(text, sizeof text, file)) is_found = sscanf(text, "home = %[^\r\n]", home) == 1;
  if (file) fclose(file);
  return is_found;
}

static const char *load_python(void) {
  char environment[PATH_BYTES], home[PATH_BYTES], base[PATH_BYTES], path[PATH_BYTES];
  const char *named = getenv("ARMNN_EP_LIBPYTHON");
  if (named && *named) return load_library(named) ? NULL : FORMAT(problem, "cannot load %s, which ARMNN_EP_LIBPYTHON names", named);

  char *site = last(strcpy(environment, package), SITE_PACKAGES);
  if (!site) return FORMAT(problem, "%s lies in no Python environment. Install the wheel, or set ARMNN_EP_LIBPYTHON and PYTHONPATH", package);
  const int known = atoi(site + strlen(SITE_PACKAGES));  // if the folder's name tells the version
  *site = 0;
  if (known) *last(environment, "/") = 0;
  const bool is_venv = read_home(environment, home);
  is_venv ? FORMAT(base, BASE_FROM_HOME, home) : strcpy(base, environment);

  for (int minor = known ? known : OLDEST_MINOR; minor <= (known ? known : NEWEST_MINOR); ++minor) {
    // Debian keeps the library apart from the interpreter, where the loader finds it by name.
    if (load_library(FORMAT(path, PYTHON_LIBRARY, base, minor)) || (known && load_library(FORMAT(path, SYSTEM_PYTHON_LIBRARY, minor)))) {
      snprintf(interpreter, sizeof interpreter, is_venv ? VENV_INTERPRETER : INTERPRETER, environment, minor);
      return NULL;
    }
  }
  FORMAT(path, PYTHON_LIBRARY, base, known ? known : OLDEST_MINOR);
  return FORMAT(problem, "the Python of %s has no shared library, such as %s. Install that, or name it in ARMNN_EP_LIBPYTHON", environment, path);
}

// In hexadecimal, no path needs quoting.
static char *append_hex(char *end, const char *text) {
  while (*text) end += sprintf(end, "%02x", (unsigned char)*text++);
  return end;
}

static int run_startup_script(void) {
  static char code[5 * PATH_BYTES];
  char *end = code + sprintf(code, "(lambda package, interpreter: __import__('runpy').run_path(package + '/startup/embedded.py')['start']"
                                   "(package, interpreter))(*map(__import__('os').fsdecode, bytes.fromhex('");
  end = append_hex(end, package);
  end = append_hex(end + sprintf(end, "00"), interpreter);
  strcpy(end, "').split(bytes(1))))");
  const int state = ((int (*)(void))python_symbol("PyGILState_Ensure"))();
  const int failed = ((int (*)(const char *))python_symbol("PyRun_SimpleString"))(code);
  ((void (*)(int))python_symbol("PyGILState_Release"))(state);
  return failed;
}

const char *import_package(void) {
  pinned_library_path(import_package, package);
  if (last(package, "/")) *last(package, "/") = 0;
  const char *failure = python_symbol("Py_IsInitialized") ? NULL : load_python();
  if (failure) return failure;
  int (*is_initialized)(void) = python_symbol("Py_IsInitialized");
  if (!is_initialized) return "ARMNN_EP_LIBPYTHON names a library that is not Python's";
  if (!is_initialized()) {
    *(int *)python_symbol("Py_UTF8Mode") = true;  // A service often has no locale, which would mean ASCII.
    // Python finds its own files from there. Otherwise it would go by the first `python3` on PATH.
    if (*interpreter) ((void (*)(const wchar_t *))python_symbol("Py_SetProgramName"))(for_python(interpreter));
    ((void (*)(int))python_symbol("Py_InitializeEx"))(0);
    ((void *(*)(void))python_symbol("PyEval_SaveThread"))();
  }
  return run_startup_script() ? FORMAT(problem, "cannot import the package in %s. Python has printed why", package) : NULL;
}
