"""Prints a Rust module that uses every public item of a release, exactly as the release declares it.

The module only has to compile. Its arguments are the release's rustdoc JSON files, which `record` makes.
"""

import json
import re
import sys
from pathlib import Path

# Traits that rustdoc lists, and that a program cannot name.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}
CRATE_NAMES = {"core": "std", "alloc": "std", "serde_core": "serde"}
NO_GENERICS = {"params": [], "where_predicates": []}


def only_entry(tagged):
    """The tag and the contents of an enum in rustdoc's JSON."""
    return next(iter(tagged.items()))


def angled(arguments):
    return f"<{', '.join(arguments)}>" if arguments else ""


class Crate:
    def __init__(self, file, public_paths):
        document = json.loads(Path(file).read_text())
        self.items = {int(key): item for key, item in document["index"].items()}
        self.definitions = {int(key): tuple(entry["path"]) for key, entry in document["paths"].items()}
        # For each definition, in this crate or an earlier one, the first path by which a user reaches it.
        self.public_paths = public_paths
        self.exports = []
        root = self.items[document["root"]]
        self.find_exports(root, root["name"])
        # What `Self` and an elided lifetime stand for in the signature that is being written.
        self.self_type = "Self"
        self.elided = "'_"

    def find_exports(self, module, prefix):
        for item_id in module["inner"]["module"]["items"]:
            item = self.items[item_id]
            name = item["name"]
            if reexport := item["inner"].get("use"):
                name, item_id = reexport["name"], reexport["id"]
                item = self.items.get(item_id)
            path = f"{prefix}::{name}"
            if item and "module" in item["inner"]:
                self.find_exports(item, path)
            is_first = self.public_paths.setdefault(self.definitions[item_id], path) == path
            self.exports.append((path, item if is_first else None))

    # Types and bounds, as Rust.

    def name(self, item_id):
        definition = self.definitions[item_id]
        if definition in self.public_paths:
            return self.public_paths[definition]
        crate = CRATE_NAMES.get(definition[0], definition[0])
        return f"std::{definition[1]}::{definition[-1]}" if crate == "std" else f"{crate}::{definition[-1]}"

    def lifetime(self, name):
        return self.elided if name in (None, "'_") else name

    def path(self, path, more_arguments=()):
        name = self.name(path["id"])
        kind, inner = only_entry(path["args"]) if path["args"] else (None, {"args": [], "constraints": []})
        if kind == "parenthesized":
            # A closure's signature has an elision of its own.
            outer, self.elided = self.elided, "'_"
            text = f"{name}({', '.join(map(self.type, inner['inputs']))}){self.output(inner)}"
            self.elided = outer
            return text
        arguments = [
            self.type(arg["type"]) if "type" in arg else self.lifetime(arg["lifetime"]) for arg in inner["args"]
        ]
        for constraint in inner["constraints"]:
            arguments.append(f"{constraint['name']} = {self.type(constraint['binding']['equality']['type'])}")
        return name + angled([*arguments, *more_arguments])

    def output(self, signature):
        return f" -> {self.type(signature['output'])}" if signature["output"] else ""

    def bounds(self, bounds):
        parts = []
        for kind, bound in map(only_entry, bounds):
            if kind == "trait_bound":
                binder = angled([param["name"] for param in bound["generic_params"]])
                prefix = ("?" if bound["modifier"] == "maybe" else "") + (f"for{binder} " if binder else "")
                parts.append(prefix + self.path(bound["trait"]))
            elif kind == "outlives":
                parts.append(self.lifetime(bound))
        return " + ".join(parts)

    def type(self, ty):
        kind, inner = only_entry(ty)
        match kind:
            case "primitive" | "generic":
                return self.self_type if inner == "Self" else inner
            case "resolved_path":
                return self.path(inner)
            case "borrowed_ref":
                target = self.type(inner["type"])
                target = f"({target})" if target.startswith(("dyn", "impl")) and "+" in target else target
                lifetime = self.lifetime(inner["lifetime"])
                return "&" + (f"{lifetime} " if lifetime != "'_" else "") + "mut " * inner["is_mutable"] + target
            case "tuple":
                return f"({', '.join(map(self.type, inner))}{',' * (len(inner) == 1)})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                return "dyn " + " + ".join(self.path(entry["trait"]) for entry in inner["traits"])
            case "qualified_path":
                return f"{self.type(inner['self_type'])}::{inner['name']}"
        raise NotImplementedError(kind)

    def generics(self, *scopes, lifetimes=()):
        """The parameter list and the `where` clause for some nested scopes."""
        lifetimes, others, predicates = list(lifetimes), [], []
        for scope in scopes:
            for param in scope["params"]:
                kind, inner = only_entry(param["kind"])
                if kind == "lifetime":
                    lifetimes.append(param["name"])
                elif kind == "const":
                    others.append(f"const {param['name']}: {self.type(inner['type'])}")
                elif not inner["is_synthetic"]:
                    bounds = self.bounds(inner["bounds"])
                    others.append(f"{param['name']}: {bounds}" if bounds else param["name"])
            for predicate in scope["where_predicates"]:
                bound = predicate["bound_predicate"]
                predicates.append(f"{self.type(bound['type'])}: {self.bounds(bound['bounds'])}")
        return angled(lifetimes + others), f" where {', '.join(predicates)}" if predicates else ""

    # Uses of items. Each is a line of Rust, in which `fn _` stands for a function of a fresh name.

    def call(self, path, function, outer_generics=NO_GENERICS):
        """A function with the same signature, which passes its arguments on."""
        inputs = function["sig"]["inputs"]
        parameters = [f"a{number}: {self.type(ty)}" for number, (_, ty) in enumerate(inputs)]
        receiver = inputs[0][1].get("borrowed_ref") if inputs and inputs[0][0] == "self" else None
        lifetimes = []
        if receiver and not receiver["lifetime"]:
            lifetimes = ["'this"]
            parameters[0] = parameters[0].replace("&", "&'this ", 1)
        declared, where = self.generics(outer_generics, function["generics"], lifetimes=lifetimes)
        self.elided = receiver["lifetime"] or "'this" if receiver else "'_"
        output = self.output(function["sig"])
        self.elided = "'_"
        arguments = ", ".join(f"a{number}" for number in range(len(inputs)))
        const = "const " * function["header"]["is_const"]
        return f"{const}fn _{declared}({', '.join(parameters)}){output}{where} {{ {path}({arguments}) }}"

    def impls(self, impl_ids):
        traits_by_type = {}
        for impl in (self.items[impl_id]["inner"]["impl"] for impl_id in impl_ids):
            trait = impl["trait"]
            if impl["blanket_impl"] or impl["is_negative"] or (trait and trait["path"] in UNSTABLE_TRAITS):
                continue
            self.self_type = self.type(impl["for"])
            members = [self.items[member_id] for member_id in impl["items"]]
            if not trait:
                for member in members:
                    yield from self.use(f"<{self.self_type}>::{member['name']}", member, impl["generics"])
                continue
            associated_types = []
            for member in members:
                if associated := member["inner"].get("assoc_type"):
                    associated_types.append(f"{member['name']} = {self.type(associated['type'])}")
            key = (self.self_type, *self.generics(impl["generics"]))
            self.elided = "'static"
            traits_by_type.setdefault(key, []).append(self.path(trait, associated_types))
            self.elided = "'_"
        for (ty, declared, where), traits in traits_by_type.items():
            yield f"fn _{declared}(x: {ty}) -> impl {' + '.join(sorted(traits))}{where} {{ x }}"

    def fields(self, shape):
        """The names and types of the public fields of a struct or a variant, and whether there are no others."""
        if shape in ("plain", "unit"):
            return [], True
        kind, inner = only_entry(shape)
        ids = inner if kind == "tuple" else inner["fields"]
        fields = [self.items[field_id] for field_id in ids if field_id is not None]
        is_complete = None not in ids and (kind == "tuple" or not inner["has_stripped_fields"])
        return [(field["name"], self.type(field["inner"]["struct_field"])) for field in fields], is_complete

    def take_apart(self, path, item, shape, declared):
        fields, is_complete = self.fields(shape)
        is_complete = is_complete and "non_exhaustive" not in item["attrs"]
        bindings = [f"{name}: a{number}" for number, (name, _) in enumerate(fields)]
        if shape in ("plain", "unit"):
            yield f"const _: {self.self_type} = {path};"
        elif fields:
            checks = " ".join(f"let _: &{ty} = a{number};" for number, (_, ty) in enumerate(fields))
            pattern = ", ".join(bindings if is_complete else [*bindings, ".."])
            yield f"fn _{declared}(x: &{self.self_type}) {{ if let {path} {{ {pattern} }} = x {{ {checks} }} }}"

    def implementation(self, path, trait, members):
        """A user's type that implements a trait, with only these of its members."""
        self.self_type = "Self"
        text = ""
        for member in members:
            if function := member["inner"].get("function"):
                declared, where = self.generics(function["generics"])
                inputs = [
                    f"{'self' if name == 'self' else '_'}: {self.type(ty)}" for name, ty in function["sig"]["inputs"]
                ]
                signature = f"{declared}({', '.join(inputs)}){self.output(function['sig'])}{where}"
                text += f" fn {member['name']}{signature} {{ panic!() }}"
            elif constant := member["inner"].get("assoc_const"):
                text += f" const {member['name']}: {self.type(constant['type'])} = panic!();"
            else:
                text += f" type {member['name']} = u8;"
        declared, _ = self.generics(trait["generics"])
        impl = f"impl{declared} {path}{declared} for Mine {{{text} }}"
        return f"const _: () = {{ #[derive(Clone, Copy)] struct Mine; {impl} }};"

    def use(self, path, item, outer_generics=NO_GENERICS):
        kind, inner = only_entry(item["inner"])
        if kind == "function":
            yield self.call(path, inner, outer_generics)
        elif kind in ("constant", "assoc_const"):
            yield f"const _: {self.type(inner['type'])} = {path};"
        elif kind in ("struct", "enum", "type_alias"):
            declared, _ = self.generics(inner["generics"])
            self.self_type = path + angled([param["name"] for param in inner["generics"]["params"]])
            if kind == "type_alias":
                yield f"fn _{declared}(x: {self.self_type}) -> {self.type(inner['type'])} {{ x }}"
            elif kind == "struct":
                yield from self.take_apart(path, item, inner["kind"], declared)
            else:
                variants = [self.items[variant_id] for variant_id in inner["variants"]]
                for variant in variants:
                    shape = variant["inner"]["variant"]["kind"]
                    yield from self.take_apart(f"{path}::{variant['name']}", variant, shape, declared)
                if "non_exhaustive" not in item["attrs"]:
                    patterns = " | ".join(f"{path}::{variant['name']} {{ .. }}" for variant in variants)
                    yield f"fn _{declared}(x: {self.self_type}) {{ let ({patterns}) = x; }}"
            yield from self.impls(inner.get("impls", []))
        elif kind == "trait":
            members = [self.items[member_id] for member_id in inner["items"]]
            required = [member for member in members if not member["inner"].get("function", {}).get("has_body")]
            yield self.implementation(path, inner, members)
            if required != members:
                yield self.implementation(path, inner, required)
            if inner["is_dyn_compatible"] and all("function" in member["inner"] for member in members):
                declared, _ = self.generics(inner["generics"])
                yield f"fn _{declared}(x: &dyn {path}{declared}) {{}}"
            yield from self.impls(inner["implementations"])

    def lines(self):
        for path, item in self.exports:
            yield f"use {path} as _;"
            if item:
                yield from self.use(path, item)


def main():
    print("// Written from the release by `tests/release/record`. If it does not compile, mend the library.")
    public_paths = {}
    for file in sys.argv[1:]:
        for line in dict.fromkeys(Crate(file, public_paths).lines()):
            print(re.sub(r"^((?:const )?fn) _(.*)", r"const _: () = { \1 f\2 };", line))


if __name__ == "__main__":
    main()
