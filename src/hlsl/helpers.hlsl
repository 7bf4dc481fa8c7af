// Left to itself, FXC simulates every iteration, which can take minutes and finds faults in code that never runs.
// DXC would pass the attributes on, and so keep the driver from unrolling.
#ifdef __HLSL_VERSION
#define sylvite_loop
#else
#define sylvite_loop [loop] [fastopt]
#endif

uint sylvite_low_word(double x) {
    uint low, high;
    asuint(x, low, high);
    return low;
}

uint sylvite_high_word(double x) {
    uint low, high;
    asuint(x, low, high);
    return high;
}

uint64_t sylvite_double_to_bits(double x) {
    return uint64_t(sylvite_high_word(x)) << 32 | sylvite_low_word(x);
}

double sylvite_bits_to_double(uint64_t bits) {
    return asdouble(uint(bits), uint(bits >> 32));
}

// Flips the sign of x if that of the other is set.
float sylvite_times_sign(float x, float other) {
    return asfloat(asuint(x) ^ (asuint(other) & 0x80000000u));
}

// Correctly rounded: the hardware's quotient of the significands is mended by its exact remainder.
float sylvite_divide(float a, float b) {
    uint2 bits = uint2(asuint(a), asuint(b));
    uint2 exponents = (bits >> 23) & 255u;
    uint2 digits = (bits & 0x7fffffu) | 0x800000u;
    uint borrow = digits.x < digits.y ? 1u : 0u;
    uint dividend = digits.x << borrow;
    uint guess = uint(float(dividend) / float(digits.y) * 8388608.0f) - 8u;
    uint quotient = guess + ((dividend << 23) - guess * digits.y + (digits.y >> 1)) / digits.y;
    uint exponent = exponents.x - exponents.y + 126u - borrow;
    float exact = asfloat(((exponent << 23) + quotient) | ((bits.x ^ bits.y) & 0x80000000u));
    precise float rough = a / b;
    return max(max(exponents.x - 1u, exponents.y - 1u), exponent) < 254u ? exact : rough;
}

// Taylor's series, on an angle brought below pi/8.
float sylvite_atan2(float y, float x) {
    bool steep = abs(x) < abs(y);
    float small = steep ? abs(x) : abs(y);
    // FXC refuses its own code for a second select here.
    float large = asfloat((asuint(x) ^ asuint(y) ^ asuint(small)) & 0x7fffffffu);
    float ratio = small == large ? (large == 0.0f ? 0.0f : 1.0f) : small / large;
    bool turned = ratio > 0.41421357f;
    float t = turned ? (ratio - 1.0f) / (ratio + 1.0f) : ratio;
    float s = t * t;
    float tail = 1.0f / 9 - s * (1.0f / 11 - s * (1.0f / 13 - s / 15));
    float angle = t - t * s * (1.0f / 3 - s * (1.0f / 5 - s * (1.0f / 7 - s * tail))) + (turned ? 0.7853982f : 0.0f);
    angle = steep ? 1.5707964f - angle : angle;
    return sylvite_times_sign(asint(x) < 0 ? 3.1415927f - angle : angle, y);
}

float sylvite_atan(float x) {
    return sylvite_atan2(x, 1.0f);
}

float sylvite_asin(float x) {
    precise float square = (1.0f - x) * (1.0f + x);
    return sylvite_atan2(x, sqrt(square));
}

float sylvite_acos(float x) {
    precise float square = (1.0f - x) * (1.0f + x);
    return sylvite_atan2(sqrt(square), x);
}

// Half of exp(abs(x)), which is finite a little further than that is.
float sylvite_half_exp(float x) {
    return exp2(abs(x) * 1.442695f - 1.0f);
}

float sylvite_cosh(float x) {
    float grown = sylvite_half_exp(x);
    return grown + 0.25f / grown;
}

float sylvite_sinh(float x) {
    float s = x * x, grown = sylvite_half_exp(x);
    float near = x + x * s * (1.0f / 6 + s * (1.0f / 120 + s * (1.0f / 5040 + s / 362880)));
    return s < 1.0f ? near : sylvite_times_sign(grown - 0.25f / grown, x);
}

float sylvite_tanh(float x) {
    float s = x * x, size = abs(x) > 10.0f ? 10.0f : abs(x);
    float near = x - x * s * (1.0f / 3 - s * (2.0f / 15 - s * (17.0f / 315 - s * (62.0f / 2835))));
    return s < 0.09f ? near : sylvite_times_sign(1.0f - 2.0f / (exp(2.0f * size) + 1.0f), x);
}

// log(1 + x), without losing a small x.
float sylvite_log1p(float x) {
    float t = x / (2.0f + x), s = t * t;
    float near = 2.0f * (t + t * s * (1.0f / 3 + s * (1.0f / 5 + s * (1.0f / 7 + s / 9))));
    return abs(x) < 0.4f ? near : log(1.0f + x);
}

float sylvite_asinh(float x) {
    float size = abs(x), s = x * x;
    float near = sylvite_log1p(size + s / (1.0f + sqrt(1.0f + s)));
    return sylvite_times_sign(size > 4096.0f ? log(size) + 0.6931472f : near, x);
}

float sylvite_acosh(float x) {
    precise float above = x - 1.0f;
    return x > 4096.0f ? log(x) + 0.6931472f : sylvite_log1p(above + sqrt(above) * sqrt(x + 1.0f));
}

float sylvite_atanh(float x) {
    return sylvite_times_sign(0.5f * sylvite_log1p(2.0f * abs(x) / (1.0f - abs(x))), x);
}

// HLSL's own is NaN for every negative base, and varies for a zero one.
float sylvite_pow(float x, float y) {
    bool whole = floor(y) == y;
    float size = (abs(x) == 1.0f || y == 0.0f) ? 1.0f : exp2(y * log2(abs(x)));
    bool undefined = !whole && asuint(x) - 0x80000001u < 0x7f7fffffu;
    bool odd = whole && floor(0.5f * y) != 0.5f * y;
    return asfloat((asuint(size) ^ (odd ? asuint(x) & 0x80000000u : 0u)) | (undefined ? 0x7fc00000u : 0u));
}
