// What may follow `is`.
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

template <Kind... kinds>
Value is_kind(const Call& call) {
  return Value::boolean((call.self.is(kinds) || ...));
}

template <bool wanted>
Value is_boolean(const Call& call) {
  return Value::boolean(call.self.is(Kind::boolean) && call.self.truthy() == wanted);
}

template <char... symbol>
Value compares(const Call& call) {
  return Value::boolean(compare(std::string{symbol...}, call.self, call.required(0), call.context.budget));
}

template <Case wanted>
Value is_case(const Call& call) {
  const MarkedText text = to_text(call.self);
  call.context.budget.spend_bytes(text.text.size());
  return Value::boolean(has_case(text.text, wanted));
}

Value leaves(const Call& call, const Value& divisor, int remainder) {
  return Value::boolean(arithmetic("%", call.self, divisor, call.context.budget).as_real() == remainder);
}

// Jinja asks only for a length and subscripts, which dicts and Undefined have too.
bool is_sequence(const Value& value) {
  return value.is_indexed() || value.is(Kind::string) || value.is(Kind::dict) || value.is(Kind::undefined);
}

Value is_callable(const Call& call) {
  if (call.self.is(Kind::object)) return Value::boolean(call.self.as_object()->is_callable());
  return is_kind<Kind::method, Kind::undefined>(call);
}

Value is_same(const Call& call) {
  const Value& other = call.required(0);
  if (call.self.kind() != other.kind()) return Value::boolean(false);
  if (!other.is(Kind::none) && !other.is(Kind::boolean) && !other.is(Kind::object)) {
    reject("'sameas' is not supported for {}", other.describe());
  }
  return compares<'=', '='>(call);
}

constexpr Builtin tests[] = {
    {"defined", {}, [](const Call& call) { return Value::boolean(!call.self.is(Kind::undefined)); }},
    {"undefined", {}, is_kind<Kind::undefined>},
    {"none", {}, is_kind<Kind::none>},
    {"string", {}, is_kind<Kind::string>},
    {"mapping", {}, is_kind<Kind::dict>},
    {"boolean", {}, is_kind<Kind::boolean>},
    {"integer", {}, is_kind<Kind::integer, Kind::big_integer>},
    {"float", {}, is_kind<Kind::real>},
    {"number", {}, is_kind<Kind::boolean, Kind::integer, Kind::big_integer, Kind::real>},
    {"true", {}, is_boolean<true>},
    {"false", {}, is_boolean<false>},
    {"sequence", {}, [](const Call& call) { return Value::boolean(is_sequence(call.self)); }},
    {"iterable",
     {},
     [](const Call& call) { return Value::boolean(is_sequence(call.self) || call.self.has_items()); }},
    {"callable", {}, is_callable},
    {"lower", {}, is_case<Case::lower>},
    {"upper", {}, is_case<Case::upper>},
    {"odd", {}, [](const Call& call) { return leaves(call, Value::integer(2), 1); }},
    {"even", {}, [](const Call& call) { return leaves(call, Value::integer(2), 0); }},
    {"divisibleby", {"num"}, [](const Call& call) { return leaves(call, call.required(0), 0); }},
    {"sameas", {"other"}, is_same},
    {"in", {"seq"}, compares<'i', 'n'>},
    {"==", {"other"}, compares<'=', '='>},
    {"eq", {"other"}, compares<'=', '='>},
    {"equalto", {"other"}, compares<'=', '='>},
    {"!=", {"other"}, compares<'!', '='>},
    {"ne", {"other"}, compares<'!', '='>},
    {"<", {"other"}, compares<'<'>},
    {"lt", {"other"}, compares<'<'>},
    {"lessthan", {"other"}, compares<'<'>},
    {"<=", {"other"}, compares<'<', '='>},
    {"le", {"other"}, compares<'<', '='>},
    {">", {"other"}, compares<'>'>},
    {"gt", {"other"}, compares<'>'>},
    {"greaterthan", {"other"}, compares<'>'>},
    {">=", {"other"}, compares<'>', '='>},
    {"ge", {"other"}, compares<'>', '='>},
};

}  // namespace

const Builtin* find_test(std::string_view name) { return find_builtin(tests, name); }

}  // namespace quern::jinja
