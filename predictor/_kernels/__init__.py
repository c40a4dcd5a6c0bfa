"""The compiled modules, built from kernels/. They are private: callers validate first."""
