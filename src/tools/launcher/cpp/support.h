// What stands in for the C++ library, which a Halide pipeline is not linked to.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <d3d12.h>

namespace {

// Zeroed memory, or null.
template <typename T>
T *allocate(size_t count = 1) {
    size_t bytes = count * sizeof(T);
    void *memory = malloc(bytes ? bytes : 1);
    return static_cast<T *>(memory ? memset(memory, 0, bytes) : nullptr);
}

template <typename Interface>
void release(Interface *&object) {
    if (object) object->Release();
    object = nullptr;
}

// Holds one reference to a COM object until the end of a scope.
template <typename Interface>
struct Scoped {
    Interface *object = nullptr;

    ~Scoped() { release(object); }
    Interface *operator->() const { return object; }
};

// A short string. What does not fit is dropped.
template <size_t Capacity>
class Text {
public:
    Text() { letters[0] = '\0'; }

    const char *c_str() const { return letters; }

    Text &append(const char *start, size_t count) {
        for (size_t i = 0; i < count && start[i] && length + 1 < Capacity; i++) letters[length++] = start[i];
        letters[length] = '\0';
        return *this;
    }

    Text &operator<<(const char *text) { return append(text, SIZE_MAX); }

    Text &operator<<(int64_t number) {
        if (number < 0) *this << "-";
        return append_digits(number < 0 ? 0 - uint64_t(number) : number, 10);
    }

    Text &append_digits(uint64_t number, unsigned base) {
        if (number >= base) append_digits(number / base, base);
        return append(&"0123456789abcdef"[number % base], 1);
    }

private:
    char letters[Capacity];
    size_t length = 0;
};

// Why a launch failed. A function that takes one returns false or null after it has written the reason there.
using Reason = Text<1000>;

// Whether a call to Direct3D succeeded.
bool check(HRESULT status, const char *call, Reason &reason) {
    if (SUCCEEDED(status)) return true;
    reason << call << " failed with 0x";
    reason.append_digits(uint32_t(status), 16);
    return false;
}

bool fail(Reason &reason, const char *why) {
    reason << why;
    return false;
}

}  // namespace
