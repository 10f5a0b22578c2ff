"""Arm NN's backend capabilities, as they stand here. Each has a test in tests/runtime/test_memory.py."""

_CAPABILITIES = {
    "NonConstWeights": True,  # Weights may be inputs.
    "AsyncExecution": True,  # Runs of one session may overlap.
    "ProtectedContentAllocation": False,
    "ConstantTensorsAsInputs": True,  # Any operand may be a constant.
    "PreImportIOTensors": True,  # Imported tensors can be bound once and used for many runs.
    "ExternallyManagedMemory": True,  # A user's allocator can supply all memory.
    "MultiAxisPacking": True,  # Tensors alive at once lie at different offsets of one arena.
    "SingleAxisPacking": True,  # Tensors alive at different times share an offset.
}


def backend_capabilities() -> dict[str, bool]:
    return dict(_CAPABILITIES)
