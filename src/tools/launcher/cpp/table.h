// The table that describes a pipeline's kernels. table.rs writes it, in Base64, into a comment that ends the HLSL.
#pragma once

#include "support.h"

namespace {

// Some items elsewhere in the table. Text is followed by a NUL.
template <typename Item>
struct List {
    uint32_t first_byte;
    uint32_t count;
};

enum class View : uint32_t { Typed, Structured, Raw };

struct Binding {
    // The position among the launch's arguments.
    uint32_t argument;
    View view;
    DXGI_FORMAT format;
    // Whether it is in a `u` register, or else a `t` register.
    uint32_t is_writable;
};

// One word of the constant buffer, and the part of an argument that it is made from.
struct Constant {
    uint32_t argument;
    uint32_t first_byte;
    uint32_t bytes;
    uint32_t is_signed;
};

// A kernel has one of these for each shader model, the best first.
struct Kernel {
    List<char> entry;
    // Times ten.
    uint32_t shader_model;
    // Empty for the HLSL that comes before the table.
    List<char> source;
    // Empty unless it was precompiled.
    List<uint8_t> bytecode;
    uint32_t has_fixed_threads;
    uint32_t has_fixed_shared_memory;
    // In the order of the descriptor table. The scratch buffer, if there is one, follows them.
    List<Binding> bindings;
    // If there is a scratch buffer, the block counts on x and y follow them.
    List<Constant> constants;
    // Whether the constants are in the root signature itself, or else behind a root descriptor.
    uint32_t has_root_constants;
    uint32_t scratch_words_per_thread;
};

template <typename Item>
struct Items {
    const Item *first;
    uint32_t count;

    const Item *begin() const { return first; }
    const Item *end() const { return first + count; }
};

class Table {
public:
    // Keeps pointing into `blob`. Fails only for want of memory, as the two come from one compilation.
    bool read(const char *blob, size_t blob_bytes) {
        const char *marker = "\n/* launch table\n";
        const char *comment = strstr(blob, marker);
        hlsl = {blob, uint32_t(comment - blob)};
        bytes = allocate<uint8_t>(blob_bytes - hlsl.count);
        if (bytes) decode_base64(comment + strlen(marker), bytes);
        return bytes;
    }

    template <typename Item>
    Items<Item> operator[](List<Item> list) const {
        return {reinterpret_cast<const Item *>(bytes + list.first_byte), list.count};
    }

    Items<Kernel> kernels() const { return (*this)[*reinterpret_cast<const List<Kernel> *>(bytes)]; }
    Items<char> source_of(const Kernel &kernel) const { return kernel.source.count ? (*this)[kernel.source] : hlsl; }

private:
    Items<char> hlsl;
    uint8_t *bytes;

    static int base64_digit(char letter) {
        if (letter >= 'A' && letter <= 'Z') return letter - 'A';
        if (letter >= 'a' && letter <= 'z') return letter - 'a' + 26;
        if (letter >= '0' && letter <= '9') return letter - '0' + 52;
        return letter == '+' ? 62 : letter == '/' ? 63 : -1;
    }

    // Reads up to the end of the comment.
    static void decode_base64(const char *text, uint8_t *decoded) {
        uint32_t pending = 0;
        int pending_bits = 0;
        for (; *text != '*'; text++) {
            int digit = base64_digit(*text);
            if (digit < 0) continue;
            pending = pending << 6 | digit;
            pending_bits += 6;
            if (pending_bits >= 8) {
                pending_bits -= 8;
                *decoded++ = uint8_t(pending >> pending_bits);
            }
        }
    }
};

// The arguments of one launch, as Halide passes them.
struct Launch {
    int blocks[3];
    int threads[3];
    int shared_bytes;
    void **arguments;
};

}  // namespace
