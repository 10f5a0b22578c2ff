"""The functions of ONNX Runtime's C API that the provider calls, by their slot in its tables."""

from collections.abc import Callable
from typing import Any

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.runtime.native import ffi, library

# A signature is the result, then the parameters. p: pointer, n: size_t, i: 32-bit integer,
# s: status (a pointer, NULL for success), b: bool, v: nothing.
ORT_API = {
    "CreateStatus": (0, "p ip"),
    "GetErrorMessage": (2, "p p"),
    "CreateEnv": (3, "s ipp"),
    "CreateSessionFromArray": (8, "s ppnpp"),
    "Run": (9, "s ppppnpnp"),
    "CreateSessionOptions": (10, "s p"),
    "SetOptimizedModelFilePath": (11, "s pp"),
    "CloneSessionOptions": (12, "s pp"),
    "DisableProfiling": (15, "s p"),
    "SetSessionLogSeverityLevel": (22, "s pi"),
    "SetSessionGraphOptimizationLevel": (23, "s pi"),
    "CreateRunOptions": (39, "s p"),
    "RunOptionsSetRunLogSeverityLevel": (41, "s pi"),
    "RunOptionsSetTerminate": (46, "s p"),
    "CreateTensorWithDataAsOrtValue": (49, "s ppnpnip"),
    "CastTypeInfoToTensorInfo": (55, "s pp"),
    "GetOnnxTypeFromTypeInfo": (56, "s pp"),
    "GetTensorElementType": (60, "s pp"),
    "GetDimensionsCount": (61, "s pp"),
    "GetDimensions": (62, "s ppn"),
    "GetSymbolicDimensions": (63, "s ppn"),
    "CreateCpuMemoryInfo": (69, "s iip"),
    "MemoryInfoGetId": (72, "s pp"),
    "ReleaseEnv": (92, "v p"),
    "ReleaseStatus": (93, "v p"),
    "ReleaseMemoryInfo": (94, "v p"),
    "ReleaseSession": (95, "v p"),
    "ReleaseValue": (96, "v p"),
    "ReleaseRunOptions": (97, "v p"),
    "ReleaseSessionOptions": (100, "v p"),
    "AddSessionConfigEntry": (130, "s ppp"),
    "AddInitializer": (150, "s ppp"),
    "AddExternalInitializers": (210, "s pppn"),
    "CreateOpAttr": (211, "s ppiip"),
    "ReleaseOpAttr": (212, "v p"),
    "Logger_LogMessage": (247, "s pippip"),
    "ReadOpAttr": (272, "s pipnp"),
    "GetValueInfoName": (289, "s pp"),
    "GetValueInfoTypeInfo": (290, "s pp"),
    "GetModelEditorApi": (291, "p "),
    "SessionOptionsSetLoadCancellationFlag": (293, "s pi"),
    "CreateKeyValuePairs": (295, "v p"),
    "AddKeyValuePair": (296, "v ppp"),
    "GetKeyValuePairs": (298, "v pppp"),
    "ReleaseKeyValuePairs": (300, "v p"),
    "GetEpApi": (317, "p "),
    "CreateMemoryInfo_V2": (320, "s piiiinip"),
    "ValueInfo_GetInitializerValue": (326, "s pp"),
    "ValueInfo_GetExternalInitializerInfo": (327, "s pp"),
    "ValueInfo_IsOptionalGraphInput": (329, "s pp"),
    "ValueInfo_IsConstantInitializer": (331, "s pp"),
    "ValueInfo_IsFromOuterScope": (332, "s pp"),
    "Graph_GetName": (333, "s pp"),
    "Graph_GetModelPath": (334, "s pp"),
    "Graph_GetNumInputs": (338, "s pp"),
    "Graph_GetInputs": (339, "s ppn"),
    "Graph_GetNumNodes": (344, "s pp"),
    "Graph_GetNodes": (345, "s ppn"),
    "Graph_GetParentNode": (346, "s pp"),
    "Node_GetName": (349, "s pp"),
    "Node_GetOperatorType": (350, "s pp"),
    "Node_GetDomain": (351, "s pp"),
    "Node_GetSinceVersion": (352, "s pp"),
    "Node_GetNumInputs": (353, "s pp"),
    "Node_GetInputs": (354, "s ppn"),
    "Node_GetNumOutputs": (355, "s pp"),
    "Node_GetOutputs": (356, "s ppn"),
    "Node_GetNumImplicitInputs": (357, "s pp"),
    "Node_GetImplicitInputs": (358, "s ppn"),
    "Node_GetNumAttributes": (359, "s pp"),
    "Node_GetAttributes": (360, "s ppn"),
    "Node_GetAttributeByName": (361, "s ppp"),
    "OpAttr_GetTensorAttributeAsOrtValue": (362, "s pp"),
    "OpAttr_GetType": (363, "s pp"),
    "OpAttr_GetName": (364, "s pp"),
    "Node_GetNumSubgraphs": (365, "s pp"),
    "Node_GetSubgraphs": (366, "s ppnp"),
    "Node_GetGraph": (367, "s pp"),
    "Node_GetEpName": (368, "s pp"),
    "ReleaseExternalInitializerInfo": (369, "v p"),
    "ExternalInitializerInfo_GetFilePath": (370, "p p"),
    "ExternalInitializerInfo_GetFileOffset": (371, "n p"),
    "GetTensorData": (378, "s pp"),
    "GetSessionOptionsConfigEntries": (379, "s pp"),
    "TensorTypeAndShape_HasShape": (390, "b p"),
    "GetTensorElementTypeAndShapeDataReference": (414, "s pppp"),
}
EP_API = {
    "CreateEpDevice": (0, "s ppppp"),
    "EpGraphSupportInfo_AddNodesToFuse": (2, "s ppnp"),
    "EpDevice_AddAllocatorInfo": (5, "s pp"),
    "CreateHardwareDevice": (16, "s iiippp"),
}
MODEL_EDITOR_API = {"CreateNode": (6, "s ppppnpnpnp")}
_C_TYPES = {"p": "void *", "s": "void *", "n": "size_t", "i": "uint32_t", "b": "_Bool", "v": "void"}

API_VERSION = 24
ORT_FAIL = 1


class _Api:
    """`ort.Name(...)` calls that function, and raises if it returns a status."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        table = library.shim_ort_api
        if name not in ORT_API:
            table = ffi.cast(
                "void **", self.GetEpApi() if name in EP_API else self.GetModelEditorApi()
            )
        slot, signature = (ORT_API | EP_API | MODEL_EDITOR_API)[name]
        result, parameters = signature.split(" ")
        function = ffi.cast(
            f"{_C_TYPES[result]} (*)({', '.join(_C_TYPES[p] for p in parameters) or 'void'})",
            table[slot],
        )

        def checked(*arguments: Any) -> None:
            if status := function(*arguments):
                message = text(self.GetErrorMessage(status))
                self.ReleaseStatus(status)
                raise ArmNNError(f"{name}: {message}")

        setattr(self, name, checked if result == "s" else function)
        return getattr(self, name)  # type: ignore[no-any-return]


ort = _Api()


def text(pointer: Any) -> str:
    # Names need not be UTF-8, and distinct ones must stay distinct.
    return (
        bytes(ffi.string(ffi.cast("char *", pointer))).decode(errors="backslashreplace")
        if pointer
        else ""
    )


def get(function: Callable[..., Any], *arguments: Any, kind: str = "void *") -> Any:
    """Calls a function whose last parameter receives the result."""
    result = ffi.new(f"{kind} *")
    function(*arguments, result)
    return result[0]


def get_all(
    count: Callable[..., Any], fill: Callable[..., Any], owner: Any, kind: str = "void *"
) -> list[Any]:
    items = ffi.new(f"{kind}[]", get(count, owner, kind="size_t"))
    if len(items):
        fill(owner, items, len(items))
    return list(items)


def read_pairs(pairs: Any) -> dict[str, str]:
    keys, values = ffi.new("void ***"), ffi.new("void ***")
    count = get(ort.GetKeyValuePairs, pairs, keys, values, kind="size_t")
    return {text(keys[0][i]): text(values[0][i]) for i in range(count)}
