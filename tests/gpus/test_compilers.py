"""The parsers, on what the compilers made of a loop with one vector multiply-add."""

from pathlib import Path

import pytest

from gpus.catalog import GPUS
from gpus.compilers import rdna
from gpus.compilers.interface import Program


def listing(name):
    return (Path(__file__).with_name("listings") / f"{name}.txt").read_text()


@pytest.mark.parametrize(
    ("gpu", "name", "registers", "instructions", "multiply_adds", "mnemonic", "count"),
    [
        ("mali-g610", "valhall", 15, 16, 4, "FMA.v2f16", 2),
        ("mali-g52", "bifrost", 12, 15, 4, "FMA.v2f16", 2),
        ("adreno-660", "adreno", 16, 19, 4, "mad.f16", 4),
        ("intel-xe", "tgllp", 128, 8, 4, "mad:f", 4),
        ("intel-arc", "dg2", 128, 18, 8 * 32, "dpas.8x8:b", 1),
        ("intel-xe-rusticl", "iris", 128, 41, 4, "mad", 4),
        ("amd-rdna3", "rocm", 15, 9, 4, "v_dual_fmac_f32", 2),
        ("amd-rdna2-rusticl", "radeonsi", 16, 11, 4, "v_fmac_f16", 2),
    ],
)
def test_figures(gpu, name, registers, instructions, multiply_adds, mnemonic, count):
    figures = GPUS[gpu].figures(listing(name))
    assert (figures.registers, figures.uses_memory) == (registers, False)
    assert (figures.loop.instructions, figures.loop.multiply_adds) == (instructions, multiply_adds)
    assert figures.loop.mnemonics[mnemonic] == count


@pytest.mark.parametrize(
    ("gpu", "name", "old", "new", "spills", "scratch"),
    [
        ("mali-g610", "valhall", "0:0 spills", "16:22 spills", 16, 0),
        ("mali-g52", "bifrost", "clause_0:", "scratch: 576\nclause_0:", 0, 576),
        ("adreno-660", "adreno", "\nend", "\nstp.u32 p[r1.w], r0.w, 1\nend", 1, 0),
        ("intel-arc", "dg2", "L0:", "// spill_size: 96\n// private_size: 64\nL0:", 3, 64),
        ("intel-xe-rusticl", "iris", "0:0 spills", "3:5 spills", 3, 0),
        ("amd-rdna3", "rocm", "ScratchSize: 0", "ScratchSize: 12", 0, 12),
        ("amd-rdna3", "rocm", "spill_count: 0", "spill_count: 3", 3, 0),
        ("amd-rdna2-rusticl", "radeonsi", "Scratch: 0", "Scratch: 2048", 0, 32),
    ],
)
def test_spills_and_scratch(gpu, name, old, new, spills, scratch):
    figures = GPUS[gpu].figures(listing(name).replace(old, new))
    assert (figures.spills, figures.scratch, figures.uses_memory) == (spills, scratch, True)


def test_a_missing_statistic_is_not_read_as_no_spill():
    with pytest.raises(ValueError, match="spills"):
        GPUS["mali-g610"].figures(listing("valhall").replace("spills:fills", "stores:loads"))


def test_iris_falls_back_to_simd8_if_simd16_spills():
    before, _, after = listing("iris").rpartition("0:0 spills")
    figures = GPUS["intel-xe-rusticl"].figures(f"{before}3:5 spills{after}")
    assert (figures.lanes, figures.spills) == (8, 0)


def test_a_blank_valhall_instruction_keeps_its_place():
    blanked = listing("valhall").replace("MOV.i32 r10, r7^", "")
    loop = GPUS["mali-g610"].figures(blanked).loop
    assert (loop.instructions, loop.mnemonics["undecoded"], loop.mnemonics["LOAD.i64"]) == (
        16,
        1,
        2,
    )


@pytest.mark.parametrize(
    ("line", "multiply_adds"),
    [
        ("v_pk_fma_f16 v0, v1, v2, v0", 2),
        ("v_dot4_i32_iu8 v0, v1, v2, v0", 4),
        ("v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]", 128),
        ("v_dual_mov_b32 v1, 0 :: v_dual_fmac_f32 v0, v2, v3", 1),
        ("v_mad_u64_u32 v[1:2], null, s15, s3, v[0:1]", 0),
    ],
)
def test_amd_multiply_adds(line, multiply_adds):
    (instruction,) = rdna.instructions(f"\t{line}\n", lanes=32)
    assert instruction.multiply_adds == multiply_adds


def test_rusticl_names_each_kernel_and_keeps_its_later_variant():
    def dump(name, registers, header=""):
        code = listing("valhall").replace("15 registers", f"{registers} registers")
        return f"{header}decl_function __wrapped_{name} () (entrypoint)\n        r0 = MOV.i32 u2\n{code}"

    compiler = GPUS["mali-g610"]
    text = dump("a", 20, "scratch: 16\n") + dump("a", 21, "scratch: 8\n") + dump("b", 22)
    found = {name: compiler.figures(code) for name, code in compiler.split(text)}
    assert {n: (f.registers, f.scratch) for n, f in found.items()} == {"a": (21, 8), "b": (22, 0)}


def test_a_program_has_its_options_on_its_first_line(tmp_path):
    (file := tmp_path / "a.cl").write_text("// options: -w -DA=1\nkernel void a() {}")
    assert Program.read(file).options == "-w -DA=1"
