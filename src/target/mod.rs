//! What a pipeline is compiled for.
