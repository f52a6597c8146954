#include "jinja/builtins.h"

#include <algorithm>

#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

void bind(Call& call) {
  const auto& names = call.builtin.parameters;
  if (names[0] == "*") return;
  size_t index = 0;
  for (const Value& value : call.arguments.positional) {
    if (index == names.size() || names[index].empty())
      reject("too many arguments for '{}'", call.builtin.name);
    call.bound[index++] = &value;
  }
  for (const auto& [name, value] : call.arguments.keywords) {
    index = std::ranges::find(names, name) - names.begin();
    if (index == names.size() || call.bound[index] != nullptr) {
      reject("the argument '{}' of '{}' is unknown or given twice", name, call.builtin.name);
    }
    call.bound[index] = &value;
  }
}

// A builtin may read its strings once for free: that is paid for here. It pays for lists as it walks them.
void pay_to_read(const Value& value, Budget& budget) {
  budget.spend_bytes(sizeof value + (value.is(Kind::string) ? value.bytes() : 0));
}

Value run(const Builtin& builtin, const Value& self, const Arguments& arguments, Context& context) {
  const Level level = context.budget.descend();
  for (const Value& value : arguments.positional) pay_to_read(value, context.budget);
  for (const auto& [name, value] : arguments.keywords) pay_to_read(value, context.budget);
  Call call{context, builtin, self, arguments};
  bind(call);
  return context.pay_for(builtin.run(call));
}

}  // namespace

Value Context::keep(std::shared_ptr<Object> object) {
  budget.spend_bytes(256);
  return Value::object(objects.emplace_back(std::move(object)));
}

Value Context::pay_for(Value value) {
  if (value.is_fresh()) budget.spend_bytes(sizeof value + value.bytes());
  return value;
}

const Value& Call::required(size_t index) const {
  if (bound[index] == nullptr)
    reject("'{}' needs its argument '{}'", builtin.name, builtin.parameters[index]);
  return *bound[index];
}

size_t Call::limit(size_t index) const {
  return has(index) && bound[index]->as_integer() >= 0 ? bound[index]->as_integer() : unlimited;
}

Items Call::items() const { return iterate(self, context.budget).as_items(); }

Value invoke(const Builtin& builtin, const Value& self, const Arguments& arguments, Context& context) {
  pay_to_read(self, context.budget);
  return run(builtin, self, arguments, context);
}

// As in Jinja, an unknown filter or test does no harm in a branch that is not taken.
Value apply_filter(std::string_view name, const Value& self, const Arguments& arguments, Context& context) {
  const Builtin* filter = find_filter(name);
  if (filter == nullptr) reject("the filter '{:.40}' is not supported", name);
  return invoke(*filter, self, arguments, context);
}

bool apply_test(std::string_view name, const Value& self, const Arguments& arguments, Context& context) {
  const Builtin* test = find_test(name);
  if (test == nullptr) reject("the test '{:.40}' is not supported", name);
  return run(*test, self, arguments, context).truthy();  // few tests read their subject, and those pay
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

Value join(const Items& items, const MarkedText& separator) {
  MarkedText out;
  for (const Value& item : items) {
    if (&item != items.data()) append(out, separator);
    append_str(out, item);
  }
  return Value::string(std::move(out));
}

Items pairs_of(const Dict& dict) {
  Items pairs;
  for (const auto& [key, value] : dict) pairs.push_back(Value::list({key, value}, Kind::tuple));
  return pairs;
}

}  // namespace quern::jinja
