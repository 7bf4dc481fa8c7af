// Halide's main branch gives each Func in shared or heap memory an allocation that only points into a larger one. It
// removes those as it offloads a kernel, and so must a pass that offloads in its place.
#pragma once

#include <Halide.h>

#include <string>
#include <utility>

#include "writer.h"

namespace sylvite::detail {

// After Halide 21, an access also says whether it is streaming. The int overloads are preferred where they compile.
template <typename Load = hl::Load>
auto make_load(Halide::Type type, const std::string &name, const Halide::Expr &index, const Halide::Expr &predicate, int)
    -> decltype(Load::make(type, name, index, {}, {}, predicate, {}, false)) {
    return Load::make(type, name, index, {}, {}, predicate, {}, false);
}
template <typename Load = hl::Load>
Halide::Expr make_load(Halide::Type type, const std::string &name, const Halide::Expr &index,
                       const Halide::Expr &predicate, long) {
    return Load::make(type, name, index, {}, {}, predicate, {});
}

template <typename Store = hl::Store>
auto make_store(const std::string &name, const Halide::Expr &value, const Halide::Expr &index,
                const Halide::Expr &predicate, int) -> decltype(Store::make(name, value, index, {}, predicate, {}, false)) {
    return Store::make(name, value, index, {}, predicate, {}, false);
}
template <typename Store = hl::Store>
hl::Stmt make_store(const std::string &name, const Halide::Expr &value, const Halide::Expr &index,
                    const Halide::Expr &predicate, long) {
    return Store::make(name, value, index, {}, predicate, {});
}

class AliasFlattener : private hl::IRMutator {
public:
    static hl::Stmt apply(const hl::Stmt &kernel) { return AliasFlattener().mutate(kernel); }

private:
    struct Place {
        std::string allocation;
        // In elements of the alias's own type.
        Halide::Expr index;
    };
    hl::Scope<Place> aliases;

    Place place_of(const std::string &name, const Halide::Expr &index) const {
        if (!aliases.contains(name)) return {name, index};
        const Place &start = aliases.get(name);
        return {start.allocation, start.index + index};
    }

    using hl::IRMutator::visit;

    hl::Stmt visit(const hl::Allocate *op) override {
        const hl::Call *pointer = op->new_expr.as<hl::Call>();
        const hl::Variable *base = pointer && pointer->name == "offset_pointer" ? pointer->args[0].as<hl::Variable>() : nullptr;
        if (!base) return hl::IRMutator::visit(op);
        hl::ScopedBinding<Place> binding(aliases, op->name, place_of(base->name, mutate(pointer->args[1])));
        return mutate(op->body);
    }
    hl::Stmt visit(const hl::Free *op) override {
        return aliases.contains(op->name) ? hl::Evaluate::make(0) : hl::Stmt(op);
    }
    Halide::Expr visit(const hl::Load *op) override {
        if (!aliases.contains(op->name)) return hl::IRMutator::visit(op);
        Place place = place_of(op->name, mutate(op->index));
        return make_load(op->type, place.allocation, place.index, mutate(op->predicate), 0);
    }
    hl::Stmt visit(const hl::Store *op) override {
        if (!aliases.contains(op->name)) return hl::IRMutator::visit(op);
        Place place = place_of(op->name, mutate(op->index));
        return make_store(place.allocation, mutate(op->value), place.index, mutate(op->predicate), 0);
    }
};

}  // namespace sylvite::detail
