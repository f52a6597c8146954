#include "jinja/parser.h"

#include <algorithm>

#include "base/numbers.h"
#include "jinja/limits.h"

namespace quern::jinja {
namespace {

using Type = Token::Type;
using Words = std::initializer_list<std::string_view>;

// From the loosest to the tightest.
enum class Binding { none, logical_or, logical_and, logical_not, comparison, sum, join, product, power };

void add(Node& parent, Node&& child) {
  parent.height = std::max(parent.height, child.height + 1);
  if (parent.height > max_tree_height) {
    reject("operators, filters and blocks nest deeper than the limit of {}", max_tree_height);
  }
  parent.children.push_back(std::move(child));
}

// Puts a new node in the place of `node`, which becomes its first child.
void wrap(Node& node, Syntax syntax, int line, std::string_view name = {}) {
  Node parent{.syntax = syntax, .line = line, .name = std::string(name)};
  add(parent, std::move(node));
  node = std::move(parent);
}

template <class Number>
Number read_number(const std::string& text) {
  Number number{};
  if (parse_number(text, number).ec != std::errc()) {
    reject("numbers past 64 bits are not supported");
  }
  return number;
}

class Parser {
 public:
  Parser(const std::vector<Token>& tokens, int& line) : tokens_(tokens), line_(line) {}

  // Statements up to one of the tags `ends`, whose name is left unread, or to the end of the template.
  Node block(Words ends) {
    const Level level = nest();
    Node node = make(Syntax::block);
    while (peek().type != Type::end) {
      if (peek().type == Type::text) {
        add(node, constant(Value::string(next().text)));
      } else if (accept("{{")) {
        add(node, tuple(&Parser::expression));
        expect("}}");
      } else {
        expect("{%");
        if (at_any(ends)) return node;
        add(node, statement());
        expect("%}");
      }
    }
    if (ends.size() > 0) reject("the block of line {} has no '{}'", node.line, *ends.begin());
    return node;
  }

 private:
  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }

  const Token& next() {
    const Token& token = peek();
    line_ = token.line;
    ++at_;
    return token;
  }

  bool at(std::string_view word, size_t ahead = 0) const {
    return (peek(ahead).type == Type::name || peek(ahead).type == Type::symbol) && peek(ahead).text == word;
  }

  bool at_any(Words words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return at(word); });
  }

  bool accept(std::string_view word) {
    if (!at(word)) return false;
    next();
    return true;
  }

  [[noreturn]] void unexpected(std::string_view wanted) {
    const Token& token = next();
    reject("expected {} but found '{:.40}'", wanted, token.text);
  }

  void expect(std::string_view word) {
    if (!accept(word)) unexpected(fmt::format("'{}'", word));
  }

  const std::string& name() {
    if (peek().type != Type::name) unexpected("a name");
    return next().text;
  }

  // Steps to the next item between brackets, or past the closing one.
  bool more(std::string_view close, bool first) {
    if (accept(close)) return false;
    if (!first && !accept(",")) unexpected(fmt::format("',' or '{}'", close));
    return first || !accept(close);
  }

  Level nest() { return {depth_, max_nesting, "brackets and blocks"}; }

  Node make(Syntax syntax, std::string_view text = {}) const {
    return {.syntax = syntax, .line = line_, .name = std::string(text)};
  }

  Node constant(Value value) const {
    return {.syntax = Syntax::constant, .line = line_, .value = std::move(value)};
  }

  // Statements start after {% and stop before %}.

  Node statement() {
    const std::string& tag = name();
    if (tag == "if") return branch();
    if (tag == "for") return loop();
    if (tag == "set") return set();
    if (tag == "macro") return macro();
    if (tag == "filter") return capture("endfilter", true);
    if (tag == "generation") return capture("endgeneration", false);
    if (tag != "break" && tag != "continue") reject("the tag '{}' is out of place or not supported", tag);
    if (!in_loop_) reject("'{}' is not directly inside a loop", tag);
    return make(tag == "break" ? Syntax::loop_break : Syntax::loop_continue);
  }

  Node body(Words ends, bool in_loop) {
    accept(":");
    expect("%}");
    const bool outer = std::exchange(in_loop_, in_loop);
    Node node = block(ends);
    in_loop_ = outer;
    return node;
  }

  Node branch() {
    Node node = make(Syntax::branch);
    do {
      add(node, tuple(&Parser::condition));
      add(node, body({"endif", "elif", "else"}, in_loop_));
    } while (accept("elif"));
    if (accept("else")) {
      add(node, constant(Value::boolean(true)));
      add(node, body({"endif"}, in_loop_));
    }
    expect("endif");
    return node;
  }

  Node loop() {
    Node node = make(Syntax::loop);
    add(node, tuple(&Parser::target));
    expect("in");
    add(node, tuple(&Parser::condition));
    add(node, accept("if") ? expression() : constant(Value::boolean(true)));
    if (accept("recursive")) reject("recursive loops are not supported");
    add(node, body({"endfor", "else"}, true));
    add(node, accept("else") ? body({"endfor"}, in_loop_) : make(Syntax::block));
    expect("endfor");
    return node;
  }

  Node set() {
    Node node = make(Syntax::set);
    add(node, tuple(&Parser::target));
    add(node, accept("=") ? tuple(&Parser::expression) : capture("endset", false));
    return node;
  }

  Node target() {
    const Level level = nest();
    if (accept("(")) {
      Node node = tuple(&Parser::target);
      expect(")");
      return node;
    }
    Node node = make(Syntax::variable, name());
    if (accept(".")) wrap(node, Syntax::attribute, node.line, name());
    return node;
  }

  Node macro() {
    Node node = make(Syntax::macro, name());
    expect("(");
    while (more(")", node.children.empty())) {
      Node parameter = make(Syntax::keyword, name());
      add(parameter, accept("=") ? expression() : constant(Value::undefined(parameter.name)));
      add(node, std::move(parameter));
    }
    add(node, body({"endmacro"}, false));
    expect("endmacro");
    return node;
  }

  // The filters in the opening tag apply to the body, so they are read after it.
  Node capture(std::string_view end, bool starts_with_filter) {
    size_t resume = at_;
    while (!at("%}") && peek().type != Type::end) next();
    Node node = make(Syntax::capture);
    add(node, body({end}, false));
    expect(end);
    std::swap(at_, resume);
    if (starts_with_filter) filter(node);
    while (accept("|")) filter(node);
    expect("%}");
    at_ = resume;
    return node;
  }

  // One item, or a tuple of them if there is a comma.
  Node tuple(Node (Parser::*item)()) {
    Node node = (this->*item)();
    if (at(",")) wrap(node, Syntax::tuple, node.line);
    while (accept(",") && !at_any({")", "}}", "%}", "in", "="})) add(node, (this->*item)());
    return node;
  }

  Node expression() {
    const Level level = nest();
    Node node = condition();
    while (accept("if")) {
      Node choice = make(Syntax::ternary);
      add(choice, condition());
      add(choice, std::move(node));
      add(choice, accept("else") ? expression() : constant({}));
      node = std::move(choice);
    }
    return node;
  }

  Node condition() { return binary(Binding::none); }

  Binding binding() const {
    if (at("or")) return Binding::logical_or;
    if (at("and")) return Binding::logical_and;
    if (at_any({"==", "!=", "<", "<=", ">", ">=", "in"}) || (at("not") && at("in", 1)))
      return Binding::comparison;
    if (at_any({"+", "-"})) return Binding::sum;
    if (at("~")) return Binding::join;
    if (at_any({"*", "/", "//", "%"})) return Binding::product;
    return at("**") ? Binding::power : Binding::none;
  }

  // Takes the operators that bind tighter than `floor`. In Jinja all of them, even **, group to the left.
  Node binary(Binding floor) {
    Node node = floor <= Binding::logical_not && accept("not") ? negation() : unary(true);
    for (Binding found = binding(); found > floor; found = binding()) {
      if (found == Binding::comparison) {
        comparison(node);
        continue;
      }
      const Token& token = next();
      const Syntax logical = found == Binding::logical_or ? Syntax::logical_or : Syntax::logical_and;
      wrap(node, found > Binding::comparison ? Syntax::arithmetic : logical, token.line, token.text);
      add(node, binary(found));
    }
    return node;
  }

  Node negation() {
    const Level level = nest();
    Node node = make(Syntax::logical_not);
    add(node, binary(Binding::logical_not));
    return node;
  }

  void comparison(Node& node) {
    wrap(node, Syntax::comparison, peek().line);
    while (binding() == Binding::comparison) {
      const std::string prefix = accept("not") ? "not " : "";
      Node link = make(Syntax::keyword, prefix + next().text);
      add(link, binary(Binding::comparison));
      add(node, std::move(link));
    }
  }

  // A sign binds tighter than a filter: -1 | abs is 1.
  Node unary(bool with_filters) {
    Node node = at_any({"-", "+"}) ? sign() : primary();
    postfix(node);
    while (with_filters && at_any({"|", "is"})) next().text == "|" ? filter(node) : test(node);
    return node;
  }

  Node sign() {
    const Level level = nest();
    Node node = make(Syntax::sign, next().text);
    add(node, unary(false));
    return node;
  }

  Node primary() {
    if (accept("[")) return collection(Syntax::list, "]");
    if (accept("{")) return collection(Syntax::dict, "}");
    if (accept("(")) {
      Node node = at(")") ? make(Syntax::tuple) : tuple(&Parser::expression);
      expect(")");
      return node;
    }
    return atom();
  }

  Node atom() {
    if (peek().type == Type::integer) return constant(Value::integer(read_number<int64_t>(next().text)));
    if (peek().type == Type::real) return constant(Value::real(read_number<double>(next().text)));
    if (peek().type == Type::string) {
      std::string text;
      while (peek().type == Type::string) text += next().text;
      return constant(Value::string(text));
    }
    if (accept("true") || accept("True")) return constant(Value::boolean(true));
    if (accept("false") || accept("False")) return constant(Value::boolean(false));
    if (accept("none") || accept("None")) return constant(Value::none());
    if (peek().type != Type::name) unexpected("an expression");
    return make(Syntax::variable, next().text);
  }

  Node collection(Syntax syntax, std::string_view close) {
    Node node = make(syntax);
    while (more(close, node.children.empty())) {
      add(node, expression());
      if (syntax != Syntax::dict) continue;
      expect(":");
      add(node, expression());
    }
    return node;
  }

  void postfix(Node& node) {
    while (at_any({".", "[", "("})) {
      const Token& token = next();
      if (token.text == "(") {
        wrap(node, Syntax::call, token.line);
        arguments(node);
      } else if (token.text == "[") {
        wrap(node, Syntax::subscript, token.line);
        subscript(node);
      } else if (peek().type == Type::integer) {
        wrap(node, Syntax::subscript, token.line);
        add(node, atom());
      } else {
        wrap(node, Syntax::attribute, token.line, name());
      }
    }
  }

  void subscript(Node& node) {
    if (at("]")) unexpected("an index");
    const auto bound = [&] { add(node, at_any({":", "]"}) ? constant(Value::none()) : expression()); };
    bound();
    if (accept(":")) {
      node.syntax = Syntax::slice;
      bound();
      if (!at("]")) expect(":");
      bound();
    }
    expect("]");
  }

  void arguments(Node& node) {
    while (more(")", node.children.size() == 1)) {
      if (accept("*") || accept("**")) reject("* and ** arguments are not supported");
      const std::string_view keyword = at("=", 1) ? name() : std::string_view();
      if (!keyword.empty()) {
        expect("=");
      } else if (node.children.back().syntax == Syntax::keyword) {
        unexpected("a keyword argument");
      }
      Node argument = expression();
      if (!keyword.empty()) wrap(argument, Syntax::keyword, argument.line, keyword);
      add(node, std::move(argument));
    }
  }

  void filter(Node& node) {
    const int line = peek().line;
    wrap(node, Syntax::filter, line, name());
    if (accept("(")) arguments(node);
  }

  void test(Node& node) {
    const int line = peek().line;
    const bool negated = accept("not");
    wrap(node, Syntax::test, line, name());
    if (accept("(")) {
      arguments(node);
    } else if (peek().type == Type::symbol ? at_any({"[", "{"}) : !at_any({"else", "or", "and"})) {
      Node argument = primary();
      postfix(argument);
      add(node, std::move(argument));
    }
    if (negated) wrap(node, Syntax::logical_not, line);
  }

  const std::vector<Token>& tokens_;
  size_t at_ = 0;
  int& line_;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Node parse(const std::vector<Token>& tokens, int& line) { return Parser(tokens, line).block({}); }

}  // namespace quern::jinja
