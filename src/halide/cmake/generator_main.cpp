// The `main` that sylvite_use gives to a C++ generator. It is Halide's own, but for two more flags:
//
//     generator --sylvite=PROGRAM --sylvite-option=OPTION... -g blur -o . target=...
//
// With those, each pipeline gets the header's pass, and the run fails unless some kernel has gone through it.
#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sylvite.h"

namespace {

namespace hl = Halide::Internal;

// A generator that differs from another only in the pass that it adds to its pipeline.
class WithSylvite : public hl::AbstractGenerator {
public:
    WithSylvite(hl::AbstractGeneratorPtr inner, const sylvite::Options &options)
        : inner(std::move(inner)), options(options) {}

    Halide::Pipeline build_pipeline() override {
        Halide::Pipeline pipeline = inner->build_pipeline();
        pipeline.add_custom_lowering_pass(new sylvite::detail::OffloadPass(name(), context().target(), options, true));
        return pipeline;
    }

    std::string name() override { return inner->name(); }
    Halide::GeneratorContext context() const override { return inner->context(); }
    std::vector<ArgInfo> arginfos() override { return inner->arginfos(); }
    void set_generatorparam_value(const std::string &key, const std::string &value) override {
        inner->set_generatorparam_value(key, value);
    }
    void set_generatorparam_value(const std::string &key, const Halide::LoopLevel &value) override {
        inner->set_generatorparam_value(key, value);
    }
    std::vector<Halide::Parameter> input_parameter(const std::string &key) override { return inner->input_parameter(key); }
    std::vector<Halide::Func> output_func(const std::string &key) override { return inner->output_func(key); }
    void bind_input(const std::string &key, const std::vector<Halide::Parameter> &v) override { inner->bind_input(key, v); }
    void bind_input(const std::string &key, const std::vector<Halide::Func> &v) override { inner->bind_input(key, v); }
    void bind_input(const std::string &key, const std::vector<Halide::Expr> &v) override { inner->bind_input(key, v); }
    bool emit_cpp_stub(const std::string &path) override { return inner->emit_cpp_stub(path); }
    bool emit_hlpipe(const std::string &path) override { return inner->emit_hlpipe(path); }
    bool allow_out_of_order_inputs_and_outputs() const override { return inner->allow_out_of_order_inputs_and_outputs(); }

private:
    hl::AbstractGeneratorPtr inner;
    sylvite::Options options;
};

class Provider : public hl::GeneratorFactoryProvider {
public:
    explicit Provider(const sylvite::Options &options) : options(options) {}

    std::vector<std::string> enumerate() const override { return hl::get_registered_generators().enumerate(); }

    hl::AbstractGeneratorPtr create(const std::string &name, const Halide::GeneratorContext &context) const override {
        hl::AbstractGeneratorPtr generator = hl::get_registered_generators().create(name, context);
        if (!generator) return nullptr;
        return std::make_unique<WithSylvite>(std::move(generator), options);
    }

private:
    sylvite::Options options;
};

}  // namespace

int main(int argc, char **argv) {
    const std::string program_flag = "--sylvite=", option_flag = "--sylvite-option=";
    sylvite::Options options;
    bool uses_sylvite = false;
    std::vector<char *> halides_words;
    for (int i = 0; i < argc; i++) {
        std::string word = argv[i];
        if (hl::starts_with(word, program_flag)) {
            options.program = word.substr(program_flag.size());
            uses_sylvite = true;
        } else if (hl::starts_with(word, option_flag)) {
            options.arguments.push_back(word.substr(option_flag.size()));
        } else {
            halides_words.push_back(argv[i]);
        }
    }
    if (!uses_sylvite) return hl::generate_filter_main(argc, argv);

    int status = hl::generate_filter_main(int(halides_words.size()), halides_words.data(), Provider(options));
    if (status != 0 || sylvite::detail::has_compiled_a_kernel) return status;
    std::fputs("Error: sylvite_use had no effect: the library has no D3D12 kernel. Give it a GPU schedule, and the "
               "feature d3d12compute.\n",
               stderr);
    return 1;
}
