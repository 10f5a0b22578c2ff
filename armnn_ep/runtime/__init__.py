"""The only code that talks to OpenCL: devices, programs, memory, and running a Plan."""
