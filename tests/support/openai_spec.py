"""OpenAI's published description of its API: openapi.json, from the repository openai/openai-openapi."""

import json

import jsonschema
from served import events_of


class Spec:
    def __init__(self, path):
        self.document = json.loads(path.read_text())

    def follow(self, node):
        """With references replaced, and `allOf` merged into one object."""
        if "$ref" in node:
            _, components, kind, name = node["$ref"].split("/")
            return self.follow(self.document[components][kind][name]) | without(node, "$ref")
        parts = [self.follow(part) for part in node.get("allOf", [])]
        merged = {name: field for part in parts for name, field in part["properties"].items()}
        return {"type": "object", "properties": merged} if parts else node

    def strict(self, node, extras):
        """As JSON Schema, which has no `nullable`. Objects may have only their own fields and `extras`."""
        node = dict(self.follow(node))
        if "properties" in node:
            fields = {name: self.strict(field, extras) for name, field in node["properties"].items()}
            node["properties"] = dict.fromkeys(extras, True) | fields
            node.setdefault("additionalProperties", False)
        if "items" in node:
            node["items"] = self.strict(node["items"], extras)
        for choice in {"anyOf", "oneOf"} & node.keys():
            node[choice] = [self.strict(option, extras) for option in node[choice]]
        return {"anyOf": [node, {"type": "null"}]} if node.get("nullable") else node

    def operation(self, path):
        methods = self.document["paths"][path.removeprefix("/v1")]
        return methods["post" if "post" in methods else "get"]

    def parameters(self, path):
        """Each one's schema, for when it is not null."""
        (body,) = self.operation(path)["requestBody"]["content"].values()
        fields = {
            name: self.follow(field) for name, field in self.follow(body["schema"])["properties"].items()
        }
        return {name: self.follow(field.get("anyOf", [field])[0]) for name, field in fields.items()}

    def check(self, value, schema, extras=()):
        jsonschema.Draft202012Validator(self.strict(schema, extras)).validate(value)
        return value

    def check_error(self, value):
        return self.check(value, {"$ref": "#/components/schemas/ErrorResponse"})["error"]

    def content_of(self, path):
        return self.operation(path)["responses"]["200"]["content"]

    def check_response(self, path, response, extras=()):
        """The body, or a stream's events."""
        assert response.status == 200, response.text
        kind = response.headers.get_content_type()
        schema = self.content_of(path)[kind]["schema"]
        if kind == "text/event-stream":
            return [self.check(event, schema, extras) for event in events_of(response.text)]
        return self.check(json.loads(response.text), schema, extras)


def without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}
