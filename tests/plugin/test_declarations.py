from armnn_ep.plugin.generate_declarations import GENERATED, first_line


def test_the_declarations_are_those_of_the_headers():
    assert GENERATED.read_text().startswith(first_line()), "run plugin/generate_declarations.py"
