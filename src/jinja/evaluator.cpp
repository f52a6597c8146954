#include "jinja/evaluator.h"

#include <algorithm>
#include <functional>

#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

// The template, a macro call, one pass of a loop or a captured block. An `if` has no scope of its own.
struct Scope {
  const Scope* parent = nullptr;
  std::map<std::string_view, Value> variables;
  std::vector<std::shared_ptr<Object>> macros;  // they point to this scope, so they end with it
};

class Callable : public Object {
 public:
  using Body = std::function<Value(const Arguments&)>;
  explicit Callable(Body body) : body_(std::move(body)) {}
  std::string_view type_name() const override { return "macro"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  Body body_;
};

// The `loop` variable. A loop's condition is tested as late as Jinja tests it, since the body may change its
// answer.
class Loop : public Object {
 public:
  Loop(const Items& source, std::function<bool(const Value&)> condition)
      : source_(source), condition_(std::move(condition)) {}
  std::string_view type_name() const override { return "loop"; }

  const Value* next() { return reaches(++index_) ? kept_[index_] : nullptr; }

  Value attribute(std::string_view name) override {
    if (name == "index0") return Value::integer(index_);
    if (name == "index") return Value::integer(index_ + 1);
    if (name == "first") return Value::boolean(index_ == 0);
    if (name == "last") return Value::boolean(!reaches(index_ + 1));
    if (name == "previtem" && index_ > 0) return *kept_[index_ - 1];
    if (name == "nextitem" && reaches(index_ + 1)) return *kept_[index_ + 1];
    if (name == "length") return Value::integer(length());
    if (name == "revindex") return Value::integer(length() - index_);
    if (name == "revindex0") return Value::integer(length() - index_ - 1);
    if (name == "depth") return Value::integer(1);
    if (name == "depth0") return Value::integer(0);
    if (name == "cycle") return Value::object(cycle_);
    return Value::undefined(name);
  }

 private:
  bool reaches(int64_t index) {
    while (std::ssize(kept_) <= index && tested_ < source_.size()) {
      const Value& item = source_[tested_++];
      if (condition_(item)) kept_.push_back(&item);
    }
    return index < std::ssize(kept_);
  }

  int64_t length() {
    reaches(std::ssize(source_));
    return std::ssize(kept_);
  }

  const Items& source_;
  std::function<bool(const Value&)> condition_;
  std::vector<const Value*> kept_;
  size_t tested_ = 0;
  int64_t index_ = -1;
  std::shared_ptr<Object> cycle_ = std::make_shared<Callable>([this](const Arguments& arguments) {
    if (arguments.positional.empty()) reject("'cycle' needs items");
    return arguments.positional[index_ % arguments.positional.size()];
  });
};

enum class Flow { onward, loop_break, loop_continue };

class Evaluator {
 public:
  Evaluator(const Dict& variables, int& line) : variables_(variables), line_(line) {}

  MarkedText capture(const Node& block, Scope& scope) {
    MarkedText out;
    run_block(block, scope, out);
    return out;
  }

 private:
  Flow run_block(const Node& block, Scope& scope, MarkedText& out) {
    for (const Node& statement : block.children) {
      if (const Flow flow = run(statement, scope, out); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow run(const Node& node, Scope& scope, MarkedText& out) {
    line_ = node.line;
    const Level level = budget_.descend();
    switch (node.syntax) {
      case Syntax::branch: return run_branch(node, scope, out);
      case Syntax::loop: return run_loop(node, scope, out);
      case Syntax::loop_break: return Flow::loop_break;
      case Syntax::loop_continue: return Flow::loop_continue;
      case Syntax::set: assign(node.children[0], operand(node, 1, scope), scope); break;
      case Syntax::macro: define_macro(node, scope); break;
      default: {
        const size_t before = out.text.size();
        append_str(out, value_of(node, scope));
        budget_.spend_bytes(out.text.size() - before);
      }
    }
    return Flow::onward;
  }

  Flow run_branch(const Node& node, Scope& scope, MarkedText& out) {
    for (size_t i = 0; i < node.children.size(); i += 2) {
      if (operand(node, i, scope).truthy()) return run_block(node.children[i + 1], scope, out);
    }
    return Flow::onward;
  }

  Flow run_loop(const Node& node, Scope& scope, MarkedText& out) {
    const Node& target = node.children[0];
    const Node& condition = node.children[2];
    const Value source = context_.pay_for(operand(node, 1, scope).iterate());
    const auto loop = std::make_shared<Loop>(source.as_items(), [&](const Value& item) {
      budget_.spend(1);
      if (condition.syntax == Syntax::constant) return condition.value.truthy();
      Scope inner{&scope};
      assign(target, item, inner);
      return value_of(condition, inner).truthy();
    });
    const Value loop_variable = Value::object(loop);
    bool completed_a_pass = false;  // in Jinja, a pass cut short does not keep the else block from running
    while (const Value* item = loop->next()) {
      Scope inner{&scope};
      inner.variables["loop"] = loop_variable;
      assign(target, *item, inner);
      const Flow flow = run_block(node.children[3], inner, out);
      if (flow == Flow::loop_break) break;
      completed_a_pass = completed_a_pass || flow == Flow::onward;
    }
    Scope inner{&scope};
    return completed_a_pass ? Flow::onward : run_block(node.children[4], inner, out);
  }

  void assign(const Node& target, const Value& value, Scope& scope) {
    budget_.spend(2);
    if (target.syntax == Syntax::variable) {
      scope.variables[target.name] = value;
    } else if (target.syntax == Syntax::attribute) {
      budget_.spend(4);
      operand(target, 0, scope).as_object()->assign(target.name, value);
    } else {
      const Value parts = iterate(value, budget_);
      const Items& items = parts.as_items();
      if (items.size() != target.children.size()) {
        reject("cannot unpack {} values into {} names", items.size(), target.children.size());
      }
      for (size_t i = 0; i < items.size(); ++i) assign(target.children[i], items[i], scope);
    }
  }

  void define_macro(const Node& node, Scope& scope) {
    budget_.spend(8);
    scope.macros.push_back(std::make_shared<Callable>(
        [this, &node, &scope](const Arguments& arguments) { return call_macro(node, scope, arguments); }));
    scope.variables[node.name] = Value::object(scope.macros.back());
  }

  Value call_macro(const Node& macro, const Scope& outer, const Arguments& arguments) {
    const Level level(call_depth_, max_call_depth, "macro calls");
    const std::span parameters(macro.children.data(), macro.children.size() - 1);
    if (arguments.positional.size() > parameters.size()) reject("too many arguments for '{}'", macro.name);
    budget_.spend(parameters.size() * (2 + arguments.keywords.size()));
    Scope scope{&outer};
    for (size_t i = 0; i < arguments.positional.size(); ++i) {
      scope.variables[parameters[i].name] = arguments.positional[i];
    }
    for (const auto& [name, value] : arguments.keywords) {
      if (std::ranges::find(parameters, name, &Node::name) == parameters.end() ||
          !scope.variables.emplace(name, value).second) {
        reject("the argument '{}' of '{}' is unknown or given twice", name, macro.name);
      }
    }
    for (const Node& parameter : parameters) {
      if (!scope.variables.contains(parameter.name))
        scope.variables[parameter.name] = operand(parameter, 0, scope);
    }
    return Value::string(capture(macro.children.back(), scope));
  }

  Value lookup(std::string_view name, const Scope& innermost) const {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->parent) {
      if (const auto found = scope->variables.find(name); found != scope->variables.end())
        return found->second;
    }
    const Value* value = variables_.find(name);
    if (value == nullptr) value = globals_.find(name);
    return value != nullptr ? *value : Value::undefined(name);
  }

  // Evaluates a child, and comes back to the parent's line.
  Value operand(const Node& node, size_t index, const Scope& scope) {
    Value value = value_of(node.children[index], scope);
    line_ = node.line;
    return value;
  }

  Value value_of(const Node& node, const Scope& scope) {
    line_ = node.line;
    const Level level = budget_.descend();
    switch (node.syntax) {
      case Syntax::constant: return node.value;
      case Syntax::variable: return lookup(node.name, scope);
      case Syntax::attribute: return attribute(operand(node, 0, scope), node.name);
      case Syntax::comparison: return Value::boolean(holds(node, scope));
      case Syntax::logical_not: return Value::boolean(!operand(node, 0, scope).truthy());
      case Syntax::logical_and:
      case Syntax::logical_or: {
        Value left = operand(node, 0, scope);
        return left.truthy() == (node.syntax == Syntax::logical_or) ? left : operand(node, 1, scope);
      }
      case Syntax::ternary: return operand(node, operand(node, 0, scope).truthy() ? 1 : 2, scope);
      case Syntax::capture: return captured(node, scope);
      case Syntax::call:
      case Syntax::filter:
      case Syntax::test: return call(node, scope);
      default: return context_.pay_for(combine(node, arguments_of(node, 0, scope).positional));
    }
  }

  Value captured(const Node& node, const Scope& outer) {
    Scope scope{&outer};
    return Value::string(capture(node.children[0], scope));
  }

  // The nodes that need the values of all their children, and nothing else.
  Value combine(const Node& node, const Items& values) {
    switch (node.syntax) {
      case Syntax::list: return Value::list(values);
      case Syntax::tuple: return Value::list(values, Kind::tuple);
      case Syntax::subscript: return subscript(values[0], values[1], budget_);
      case Syntax::slice: return slice(values[0], values[1], values[2], values[3], budget_);
      case Syntax::sign: return negate(node.name == "-" ? values[0] : negate(values[0]));
      case Syntax::arithmetic: return arithmetic(node.name, values[0], values[1], budget_);
      default: {
        Dict dict;
        for (size_t i = 0; i < values.size(); i += 2) {
          budget_.spend_bytes(values[i].bytes());
          dict.set(values[i], values[i + 1]);
        }
        return Value::dict(std::move(dict));
      }
    }
  }

  bool holds(const Node& node, const Scope& scope) {
    Value left = operand(node, 0, scope);
    for (const Node& link : std::span(node.children).subspan(1)) {
      Value right = operand(link, 0, scope);
      if (!compare(link.name, left, right, budget_)) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments arguments_of(const Node& node, size_t first, const Scope& scope) {
    Arguments arguments;
    arguments.positional.reserve(node.children.size() - first);
    for (const Node& child : std::span(node.children).subspan(first)) {
      if (child.syntax == Syntax::keyword) {
        arguments.keywords.emplace_back(child.name, operand(child, 0, scope));
      } else {
        arguments.positional.push_back(value_of(child, scope));
      }
    }
    line_ = node.line;
    return arguments;
  }

  Value call(const Node& node, const Scope& scope) {
    const Value subject = operand(node, 0, scope);
    const Arguments arguments = arguments_of(node, 1, scope);
    if (node.syntax == Syntax::filter) return apply_filter(node.name, subject, arguments, context_);
    if (node.syntax == Syntax::test)
      return Value::boolean(apply_test(node.name, subject, arguments, context_));
    if (subject.is(Kind::object)) return subject.as_object()->call(arguments);
    if (!subject.is(Kind::method)) reject("cannot call {}", subject.describe());
    return invoke(*subject.as_method().builtin, subject.as_method().self, arguments, context_);
  }

  const Dict& variables_;
  int& line_;
  Context context_;
  Budget& budget_ = context_.budget;
  const Dict globals_ = make_globals(context_);
  int call_depth_ = 0;
};

}  // namespace

MarkedText evaluate(const Node& root, const Dict& variables, int& line) {
  Evaluator evaluator(variables, line);
  Scope scope;
  return evaluator.capture(root, scope);
}

}  // namespace quern::jinja
