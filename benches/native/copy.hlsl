// Copies a buffer, sixteen bytes to a thread, to measure the device's bandwidth.
ByteAddressBuffer source : register(t0);
RWByteAddressBuffer destination : register(u0);

[numthreads(256, 1, 1)]
void copy(uint3 thread : SV_DispatchThreadID) {
    destination.Store4(thread.x * 16, source.Load4(thread.x * 16));
}
