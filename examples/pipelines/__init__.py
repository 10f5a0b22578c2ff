"""The provider inside other libraries. `make pipelines` installs those and tests these."""
