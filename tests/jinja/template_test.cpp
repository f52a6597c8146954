#include "jinja/template.h"

#include "jinja/json.h"
#include "jinja/limits.h"
#include "support/helpers.h"

namespace quern::jinja {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// The output, with «» around its literal parts.
std::string render(std::string_view source) {
  const Value variables = JsonReader().read(R"({"u": " a<é>\"b ", "d": {"k": ["v", 1]}})", "the variables");
  MarkedText out = Template(source).render(variables.as_dict());
  for (auto range = out.literal.rbegin(); range != out.literal.rend(); ++range) {
    out.text.insert(range->end, "»").insert(range->begin, "«");
  }
  return out.text;
}

std::string failure(std::string_view source) {
  return failure_of(Code::bad_file, [&] { render(source); });
}

// Sets ns.x to `first`, and then to `next` again and again.
std::string iterated(std::string_view first, std::string_view next, int times) {
  return fmt::format(
      "{{% set ns = namespace(x={}) %}}{{% for i in range({}) %}}{{% set ns.x = {} %}}{{% endfor %}}", first,
      times, next);
}

TEST(Marks, FollowUserTextThroughEveryOperation) {
  const std::pair<std::string, std::string> cases[] = {
      {"'[' + u + ']' ~ u ~ u", R"([« a<é>"b »]« a<é>"b  a<é>"b »)"},
      {"('  [' + u) | trim", R"([« a<é>"b»)"},
      {"('[' + u + ']').strip('[] ')", R"(«a<é>"b»)"},
      {"('[' + u + ']')[:5]", "[« a<é»"},
      {"('[' + u + ']')[::-2]", "]«b>< »"},
      {"u[3] ~ '.' ~ u | first ~ '.' ~ (u | list)[2]", "«é».« ».«<»"},
      {"('[' + u + ']').split('é') | join('+')", R"([« a<»+«>"b »])"},
      {"'+'.join((u + 'c').split())", R"(«a<é>"b»+c)"},
      {"u.replace('é', 'x')", R"(« a<»x«>"b »)"},
      {"'[x]' | replace('x', u[1])", "[«a»]"},
      {"('x' + u) | upper", R"(X« A<É>"B »)"},
      {"u | tojson(ensure_ascii=true)", R"("« a<\u00e9>\"b »")"},
      {"d | tojson", R"({"«k»": ["«v»", 1]})"},
      {"d", "{'«k»': ['«v»', 1]}"},
      {"d | first", "«k»"},
      {"'['|safe + u[:3]", "[« a&lt;»"},
      {"(u[1] + '.') * 2", "«a».«a»."},
      {"'[%s]' % u[1] ~ '[{}]'.format(u[1])", "[«a»][«a»]"},
      {"(u[1] + '\n' + u[1]) | indent(1)", "«a»\n «a»"},
      {"strftime_now(u[:3])", "« a<»"},
      {"'[' + u[:0] + ']'", "[]"},
  };
  for (const auto& [expression, expected] : cases) EXPECT_EQ(render("{{ " + expression + " }}"), expected);
  EXPECT_EQ(render("{% macro m(x) %}[{{ x }}]{% endmacro %}{% set y %}{{ m(u[1]) }}{% endset %}{{ y }}"),
            "[«a»]");
}

TEST(Errors, NameTheLineAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"{% include 'x' %}", "the tag 'include' is out of place or not supported"},
      {"{% for x in d recursive %}{% endfor %}", "recursive loops are not supported"},
      {"{{ f(*d) }}", "* and ** arguments are not supported"},
      {"{{ u | wordwrap }}\n", "the filter 'wordwrap' is not supported"},
      {"{{ u.zfill(3) }}", "cannot call the undefined 'zfill'"},
      {"{{ nope.x }}", "cannot read 'x' of the undefined 'nope'"},
      {"{{ u +\n1 }}", "cannot apply '+' to a value of type 'str' and a value of type 'int'"},
      {"{{ 2 ** 63 }}", "integers past 64 bits are not supported"},
      {"{{ (1 }}", "expected ')' but found '}}'"},
      {"{{ 'open\n\n", "a string is never closed"},
      {"\xFF", "the text is not UTF-8"},
      {"{% set g = d | select %}{{ g | list }}{{ g | list }}", "reading a generator twice is not supported"},
  };
  for (const auto& [source, cause] : cases) {
    EXPECT_THAT(failure("{# one\r\n#}\n{{ 1 -}}\n" + source),
                StartsWith("line 4 of the chat template: " + cause));
  }
  EXPECT_THAT(failure("\n{% if 1 %}\n\n"), HasSubstr("the block of line 2 has no 'endif'"));
}

TEST(Errors, RaiseExceptionBlamesTheRequest) {
  EXPECT_EQ(failure_of(Code::invalid_argument, [] { render("{{ raise_exception('no {} ' ~ 1) }}"); }),
            "no {} 1");
}

TEST(Source, MayHaveAByteOrderMarkAndWindowsLineEnds) {
  EXPECT_EQ(render("\xEF\xBB\xBF{% if 1 %}\r\na\r\n{% endif %}\r\nb\r\n"), "a\nb");
}

TEST(Limits, SourceSize) {
  EXPECT_EQ(render(std::string(max_source_bytes, 'a')).size(), max_source_bytes);
  EXPECT_THAT(failure(std::string(max_source_bytes + 1, 'a')), HasSubstr("limit of 1,048,576"));
  EXPECT_THAT(failure("{{ " + std::string(max_name_bytes + 1, 'a') + " }}"), HasSubstr("limit of 256"));
}

TEST(Limits, Nesting) {
  const auto nested = [](size_t depth) {
    return "{{" + std::string(depth, '(') + "1" + std::string(depth, ')') + "}}";
  };
  EXPECT_EQ(render(nested(max_nesting - 2)), "1");
  EXPECT_THAT(failure(nested(max_nesting)), HasSubstr("limit of 64"));
  std::string chain;
  for (int i = 0; i < 200; ++i) chain += " | trim";
  EXPECT_EQ(render("{{ 1" + chain + " }}"), "1");
  EXPECT_THAT(failure("{{ 1" + chain + chain + " }}"), HasSubstr("limit of 256"));
  EXPECT_THAT(failure("{% macro f() %}{{ f()" + chain + " }}{% endmacro %}{{ f() }}"),
              HasSubstr("limit of 512"));
}

TEST(Limits, MacroCalls) {
  const std::string macro = "{% macro f(n) %}{{ f(n - 1) if n > 1 else 'end' }}{% endmacro %}";
  EXPECT_EQ(render(macro + "{{ f(64) }}"), "end");
  EXPECT_THAT(failure(macro + "{{ f(65) }}"), HasSubstr("macro calls nest deeper than the limit of 64"));
}

TEST(Limits, Sizes) {
  EXPECT_EQ(render("{{ range(100000) | length }}"), "100000");
  EXPECT_THAT(failure("{{ range(100001) }}"), HasSubstr("limit of 100,000"));
  EXPECT_THAT(failure("{{ 'ab' * 9223372036854775807 }}"), HasSubstr("limit of 33,554,432 bytes"));
  EXPECT_THAT(failure("{{ [1] * 9223372036854775807 }}"), HasSubstr("limit of 1,000,000 items"));
  EXPECT_THAT(failure(iterated("'a'", "ns.x + ns.x", 64)), HasSubstr("limit of 33,554,432 bytes"));
  EXPECT_THAT(failure(iterated("[1]", "ns.x + ns.x", 64)), HasSubstr("limit of 1,000,000 items"));
  EXPECT_THAT(failure("{% set s = 'a' * 1000 %}{% for i in range(99999) %}{{ s }}{% endfor %}"),
              HasSubstr("limit of 33,554,432 bytes"));
}

TEST(Limits, PiecesOfAString) {
  const std::string lines = "{% set s = 'a\\n' * 1000001 %}";
  EXPECT_THAT(failure(lines + "{{ s.split() }}"), HasSubstr("over 1,000,000 words"));
  EXPECT_THAT(failure(lines + "{{ s.splitlines() }}"), HasSubstr("over 1,000,000 lines"));
  EXPECT_THAT(failure(lines + "{{ s.count('a') }}"), HasSubstr("over 1,000,000 matches"));
  EXPECT_THAT(failure("{{ strftime_now('a' * 1023) }}"), HasSubstr("limit of 1022 bytes"));
}

TEST(Limits, StepsCoverLoopsMemoryAndSharedValues) {
  const std::string spend_most =
      "{% set s = 'a' * 1000 * 1000 %}{% for i in range(470) %}{% set t = s + 'b' %}{% endfor %}";
  EXPECT_EQ(render(spend_most), "");
  for (const std::string& more : {
           spend_most,
           std::string("{% set r = range(9999) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}"),
           iterated("1", "[ns.x, ns.x]", 100) + "{{ ns.x == ns.x }}",
           iterated("1", "[ns.x, ns.x]", 100) + "{{ ns.x | tojson }}",
       }) {
    EXPECT_THAT(failure(spend_most + more), HasSubstr("limit of 30,000,000 steps"));
  }
}

TEST(Limits, RepetitiveSearchesFinish) {
  EXPECT_EQ(render("{% set s = 'a' * 1000 * 2000 %}{{ s + 'b' in s + s }} {{ (s + s).rfind('b' + s) }}"),
            "False -1");
}

TEST(Limits, ValuesCannotNestWithoutEnd) {
  for (const char* next : {"[ns.x]", "{'k': ns.x}", "[ns.x].count"}) {
    EXPECT_THAT(failure(iterated("1", next, 100000)), HasSubstr("limit of 128"));
  }
}

// The sanitizers would report a leak, an overflow of the stack or a dangling pointer here.
TEST(Objects, MayFormCyclesAndLongChains) {
  EXPECT_EQ(render(iterated("1", "[ns]", 1) + "{{ ns.x[0].x[0] == ns }}"), "True");
  EXPECT_THAT(failure(iterated("1", "[ns]", 1) + "{{ ns.x }}"),
              HasSubstr("printing a value of type 'namespace'"));
  EXPECT_EQ(render(iterated("1", "namespace(next=ns.x)", 100000)), "");
  EXPECT_THAT(failure(iterated("1", "loop", 1) + "{{ ns.x.index }}"),
              HasSubstr("after the end of its block"));
}

}  // namespace
}  // namespace quern::jinja
