from gpus.loops import Instruction, main_loop

FMA, ADD = Instruction("fma", 1, 1), Instruction("add", 1)


def loop(name, *body):
    return [Instruction(label=name), *body, Instruction("branch", 1, target=name)]


def test_the_innermost_loop_with_the_most_multiply_adds_is_taken():
    code = loop("outer", *[FMA] * 9, *loop("small", FMA), *loop("large", FMA, FMA, ADD))
    assert main_loop(code).mnemonics == {"fma": 2, "add": 1, "branch": 1}


def test_an_inner_loop_that_only_copies_belongs_to_the_main_loop():
    assert main_loop(loop("outer", *loop("copy", ADD), FMA)).density == 1 / 4


def test_a_jump_back_from_a_moved_block_is_no_loop():
    code = [
        Instruction("branch", 1, target="moved"),
        Instruction(label="back"),
        FMA,
        Instruction("end", 1, falls_through=False),
        Instruction(label="moved"),
        Instruction("jump", 1, target="back", falls_through=False),
    ]
    assert main_loop(code) is None
