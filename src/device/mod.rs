//! Real shader compilers and devices.
