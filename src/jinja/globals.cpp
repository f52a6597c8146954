// The functions that every template can call.
#include "base/local_time.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

class Namespace : public Object {
 public:
  std::string_view type_name() const override { return "namespace"; }

  Value attribute(std::string_view name) override {
    const Value* value = entries_.find(name);
    return value != nullptr ? *value : Value::undefined(name);
  }

  void assign(std::string_view name, const Value& value) override { entries_.set(name, value); }

 private:
  Dict entries_;
};

class Function : public Object {
 public:
  Function(const Builtin& builtin, Context& context) : builtin_(builtin), context_(context) {}
  std::string_view type_name() const override { return "function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return invoke(builtin_, {}, arguments, context_); }

 private:
  const Builtin& builtin_;
  Context& context_;
};

Value make_dict(const Call& call) {
  Budget& budget = call.context.budget;
  const Items& sources = call.arguments.positional;
  if (sources.size() > 1) reject("too many arguments for '{}'", call.builtin.name);
  Dict dict;
  for (const Value& source : sources) {
    const Value pairs =
        source.is(Kind::dict) ? Value::list(pairs_of(source.as_dict())) : iterate(source, budget);
    for (const Value& pair : pairs.as_items()) {
      if (pair.as_items().size() != 2) reject("'{}' needs pairs of a key and a value", call.builtin.name);
      budget.spend_bytes(pair.bytes() + pair.as_items()[0].bytes());
      dict.set(pair.as_items()[0], pair.as_items()[1]);
    }
  }
  for (const auto& [name, value] : call.arguments.keywords) dict.set(name, value);
  return Value::dict(std::move(dict));
}

Value make_namespace(const Call& call) {
  const Value initial = call.context.pay_for(make_dict(call));
  auto space = std::make_shared<Namespace>();
  for (const auto& [key, value] : initial.as_dict()) space->assign(key.as_string(), value);
  return call.context.keep(std::move(space));
}

Value make_range(const Call& call) {
  const int64_t start = call.has(1) ? call.required(0).as_integer() : 0;
  const int64_t stop = call.required(call.has(1) ? 1 : 0).as_integer();
  const int64_t step = call.optional(2, Value::integer(1)).as_integer();
  if (step == 0) reject("the step of a range is zero");
  Items items;
  for (int64_t value = start; step > 0 ? value < stop : value > stop;) {
    if (items.size() == max_range) reject("a range is longer than the limit of {}", with_commas(max_range));
    items.push_back(Value::integer(value));
    if (__builtin_add_overflow(value, step, &value)) break;
  }
  return Value::list(std::move(items), Kind::range);
}

Value raise_exception(const Call& call) {
  fail(Code::invalid_argument, "{}", to_text(call.required(0)).text);
}

Value strftime_now(const Call& call) {
  const MarkedText& format = call.required(0).as_text();
  std::string pattern = " ";  // so that an empty result can only mean overflow
  for (size_t i = 0; i < format.text.size(); ++i) {
    const std::string piece = format.text.substr(i, format.text[i] == '%' ? 2 : 1);
    if (piece == "%f") reject("'%f' is not supported in strftime_now");
    if (piece != "%z" && piece != "%Z") pattern += piece;  // Python's now() has no zone
    i += piece.size() - 1;
  }
  std::array<char, 1024> buffer{};
  const size_t size = format_time(buffer, pattern, local_time());
  if (size == 0) reject("a formatted time is longer than the limit of {} bytes", buffer.size() - 2);
  MarkedText out;
  append(out, std::string_view(buffer.data() + 1, size - 1), !format.literal.empty());
  return Value::string(std::move(out));
}

constexpr Builtin functions[] = {
    {"dict", {"*"}, make_dict},
    {"namespace", {"*"}, make_namespace},
    {"range", {"start", "stop", "step"}, make_range},
    {"raise_exception", {"message"}, raise_exception},
    {"strftime_now", {"format"}, strftime_now},
};

}  // namespace

Dict make_globals(Context& context) {
  Dict globals;
  for (const Builtin& function : functions) {
    globals.set(function.name, context.keep(std::make_shared<Function>(function, context)));
  }
  return globals;
}

}  // namespace quern::jinja
