// All that differs between Linux and Windows in C. On Windows, Zig's C library brings POSIX's threads.
// It must come before any other header.
#pragma once
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_BYTES = 4096 };  // Paths are UTF-8, with `/` between their parts.

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#define SIZE WINDOWS_SIZE  // The size program has its own.
#include <windows.h>
#undef SIZE

#define EXPORT __declspec(dllexport)
// An environment's folders from its site-packages, and its files given its folder and Python's minor version.
#define SITE_PACKAGES "/Lib/site-packages/"
#define BASE_FROM_HOME "%s"
#define INTERPRETER "%s/python.exe"
#define VENV_INTERPRETER "%s/Scripts/python.exe"
#define PYTHON_LIBRARY "%s/python3%d.dll"
#define SYSTEM_PYTHON_LIBRARY "python3%d.dll"

static inline const wchar_t *wide(const char *path, wchar_t *text) {
  MultiByteToWideChar(CP_UTF8, 0, path, -1, text, PATH_BYTES);
  for (wchar_t *each = text; *each; ++each) *each = *each == '/' ? '\\' : *each;
  return text;
}

static inline FILE *open_to_read(const char *path) { return _wfopen(wide(path, (wchar_t[PATH_BYTES]){0}), L"r"); }

static inline bool load_library(const char *path) {
  return LoadLibraryExW(wide(path, (wchar_t[PATH_BYTES]){0}), NULL, strchr(path, ':') ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
}

static inline void *python_symbol(const char *name) {
  char library[32];
  HMODULE found = NULL;
  for (int minor = 11; !found && minor < 40; ++minor) sprintf(library, SYSTEM_PYTHON_LIBRARY, minor), found = GetModuleHandleA(library);
  return found ? (void *)GetProcAddress(found, name) : NULL;
}

// Of the library that holds the address. That then stays loaded, since Python points into it.
static inline void pinned_library_path(const void *address, char *path) {
  HMODULE library;
  wchar_t text[PATH_BYTES];
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, address, &library);
  GetModuleFileNameW(library, text, PATH_BYTES);
  WideCharToMultiByte(CP_UTF8, 0, text, -1, path, PATH_BYTES, NULL, NULL);
  for (char *each = path; *each; ++each) *each = *each == '\\' ? '/' : *each;
}

static inline const wchar_t *for_python(const char *path) { return wide(path, calloc(PATH_BYTES, sizeof(wchar_t))); }

static inline unsigned long python_thread_id(void) { return GetCurrentThreadId(); }

static inline size_t allocated_bytes(void *block) { return _msize(block); }

static inline int usable_cores(void) { return pthread_num_processors_np(); }

static inline void start_helper_thread(void *(*run)(void *)) {
  pthread_t thread;
  if (!pthread_create(&thread, NULL, run, NULL)) pthread_detach(thread);
}

static inline void in_forked_child(void (*call)(void)) {}

// A DLL's own handlers run once the other threads have been killed, so Python's are used.
static inline void before_exit(void (*call)(void)) { ((int (*)(void (*)(void)))python_symbol("Py_AtExit"))(call); }

#else
#include <dlfcn.h>
#include <iconv.h>
#include <sched.h>
#include <signal.h>

#define EXPORT __attribute__((visibility("default")))
#define SITE_PACKAGES "/python3."  // after `lib` or `lib64`
#define BASE_FROM_HOME "%s/.."
#define INTERPRETER "%s/bin/python3.%d"
#define VENV_INTERPRETER INTERPRETER
#define PYTHON_LIBRARY "%s/lib/libpython3.%d.so.1.0"
#define SYSTEM_PYTHON_LIBRARY "libpython3.%d.so.1.0"

static inline FILE *open_to_read(const char *path) { return fopen(path, "r"); }

static inline bool load_library(const char *path) { return dlopen(path, RTLD_NOW | RTLD_GLOBAL); }

static inline void *python_symbol(const char *name) { return dlsym(RTLD_DEFAULT, name); }

static inline void pinned_library_path(const void *address, char *path) {
  Dl_info info;
  dladdr(address, &info);
  dlopen(info.dli_fname, RTLD_NOW | RTLD_NODELETE);
  if (!realpath(info.dli_fname, path)) *path = 0;
}

static inline const wchar_t *for_python(const char *path) {
  wchar_t *text = calloc(PATH_BYTES, sizeof *text), *end = text;
  const iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
  iconv(decoder, (char **)&path, &(size_t){strlen(path)}, (char **)&end, &(size_t){(PATH_BYTES - 1) * sizeof *text});
  iconv_close(decoder);
  return text;
}

static inline unsigned long python_thread_id(void) { return (unsigned long)pthread_self(); }

static inline size_t allocated_bytes(void *block) { return malloc_usable_size(block); }

static inline int usable_cores(void) {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
}

static inline void start_helper_thread(void *(*run)(void *)) {
  pthread_t thread;
  sigset_t all, before;  // Signals belong to the program's own threads.
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (!pthread_create(&thread, NULL, run, NULL)) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static inline void in_forked_child(void (*call)(void)) { pthread_atfork(NULL, NULL, call); }

static inline void before_exit(void (*call)(void)) { atexit(call); }
#endif
