"""The extension's stub says what the extension has."""

import ast
import re
from pathlib import Path

# What the extension takes as any object, or as any dict, and the stub describes.
LOOSER = {
    r"Listener|Request|Order": "object",
    r"dict\[[^]]*\]": "dict",
    r"tuple\[int, str\] \| dict \| None": "object",
}


def shape_of(function):
    """The types of the arguments, which are all positional, and of the result."""
    given = [each for each in function.args.posonlyargs + function.args.args if each.arg != "self"]
    assert all(each.arg == "self" for each in function.args.args) and not function.args.kwonlyargs
    text = "; ".join(ast.unparse(node) for node in [*(each.annotation for each in given), function.returns])
    for pattern, replacement in LOOSER.items():
        text = re.sub(pattern, replacement, text)
    return text


def in_the_stub(body, prefix=""):
    found = {prefix + node.name: shape_of(node) for node in body if isinstance(node, ast.FunctionDef)}
    for node in body:
        if isinstance(node, ast.ClassDef):
            found |= in_the_stub(node.body, f"{node.name}.")
    return found


def in_the_module(scope, prefix=""):
    found = {}
    for name, member in vars(scope).items():
        if isinstance(member, type):
            found |= in_the_module(member, f"{name}.")
        elif hasattr(member, "__nb_signature__"):
            ((signature, *_),) = member.__nb_signature__
            signature = re.sub(r"[\w.]*ndarray\[dtype=float32[^]]*\]", "NDArray[np.float32]", signature)
            signature = re.sub(r"collections\.abc\.|quern\._native\.", "", signature)
            found[prefix + name] = shape_of(ast.parse(f"{signature}: ...").body[0])
        else:
            assert name.startswith("__"), name
    return found


def test_the_stub_matches_the_extension(quern):
    package = Path(quern.__file__).parent
    assert (package / "py.typed").exists()
    declared = in_the_stub(ast.parse((package / "_native.pyi").read_text()).body)
    assert len(declared) > 20 and declared == in_the_module(quern._native)
