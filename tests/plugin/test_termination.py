"""The search for ONNX Runtime's terminate flag, against options that are laid out otherwise."""

import subprocess

import pytest

from tests.support import ROOT

NATIVE = ROOT / "armnn_ep/runtime/native"
HOST = """
#include "abi.h"
void **shim_ort_api;
static void *create(void **options) { return *options = calloc(24, 1), NULL; }
static void *set(char *options) { return FLAG < 0 ? NULL : (options[FLAG] = 1, NULL); }
static void *unset(char *options) { return FLAG < 0 ? NULL : (options[FLAG] = 0, NULL); }
int main(void) {
  void *table[100] = {[39] = create, [46] = set, [47] = unset, [97] = free}, *options;
  shim_ort_api = table;
  find_terminate_flag();
  create(&options), set(options);
  if (on_run_start(NULL, options)) return 1;
  const bool is_seen = is_terminated();
  forget_run(), free(options);
  return is_seen != (FLAG >= 0);
}
"""


@pytest.mark.parametrize("flag", [23, -1], ids=["last byte", "nowhere"])
def test_it_stays_inside_the_options_and_may_find_nothing(flag, tmp_path):
    (tmp_path / "host.c").write_text(HOST)
    sources = [tmp_path / "host.c", NATIVE / "termination.c"]
    build = ["cc", "-fsanitize=address", f"-DFLAG={flag}", f"-I{NATIVE}", "-o", tmp_path / "host"]
    subprocess.run([*build, *sources], check=True)
    subprocess.run(tmp_path / "host", check=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
