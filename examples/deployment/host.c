// A C program that registers the provider by its path, and runs a model from x[1,4] to y[1,4].
//
//   cc host.c -I ONNXRUNTIME/include -L ONNXRUNTIME/lib -lonnxruntime -o host
//   ./host LIBRARY MODEL
//
// LIBRARY is what armnn_ep.get_library_path() returns. The provider starts Python for itself.
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <string.h>

#ifdef _WIN32
#define main wmain  // Its paths are wide. MinGW needs -municode for that.
#endif

static const OrtApi *ort;

static void must(OrtStatus *status) {
  if (!status) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

int main(int count, ORTCHAR_T **arguments) {
  if (count != 3) return fprintf(stderr, "usage: host LIBRARY MODEL\n"), 2;
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv *environment;
  must(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "host", &environment));
  must(ort->RegisterExecutionProviderLibrary(environment, "ArmNNExecutionProvider", arguments[1]));

  const OrtEpDevice *const *devices;
  size_t device_count, best = 0;
  must(ort->GetEpDevices(environment, &devices, &device_count));
  while (best < device_count && strcmp(ort->EpDevice_EpName(devices[best]), "ArmNNExecutionProvider")) ++best;
  if (best == device_count) return fprintf(stderr, "no OpenCL device\n"), 2;

  OrtSessionOptions *options;
  OrtSession *session;
  must(ort->CreateSessionOptions(&options));
  must(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
  must(ort->SessionOptionsAppendExecutionProvider_V2(options, environment, devices + best, 1, NULL, NULL, 0));
  must(ort->CreateSession(environment, arguments[2], options, &session));

  float x[] = {1, 2, 3, 4}, *y;
  OrtMemoryInfo *host;
  OrtValue *input, *output = NULL;
  must(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host));
  must(ort->CreateTensorWithDataAsOrtValue(host, x, sizeof x, (int64_t[]){1, 4}, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  must(ort->Run(session, NULL, (const char *[]){"x"}, (const OrtValue *[]){input}, 1, (const char *[]){"y"}, 1, &output));
  must(ort->GetTensorMutableData(output, (void **)&y));
  printf("%.7f %.7f %.7f %.7f\n", y[0], y[1], y[2], y[3]);

  ort->ReleaseValue(output);
  ort->ReleaseValue(input);
  ort->ReleaseMemoryInfo(host);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(environment);
  return 0;
}
