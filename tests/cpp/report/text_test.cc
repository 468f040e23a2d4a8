#include <gtest/gtest.h>

#include <random>

#include "base/text/json_writer.h"
#include "base/text/valid_utf8.h"
#include "lamina/error.h"
#include "measure/statistics.h"
#include "report/profile/layer_names.h"
#include "text/decode.h"
#include "text/json_reader.h"
#include "text/text_table.h"

namespace lamina {
namespace {

using TextList = std::vector<std::string>;

TEST(Text, NamesStayTextInEveryFormat) {
  EXPECT_EQ(ValidUtf8("a\xFF\xC0\x80é\xED\xA0\x80\xE2\x82"), "a���é�����");
  EXPECT_EQ(TerminalText("\x1b[2J\n\xC2\x9B"), "\\x1b[2J\\x0a\\x9b");
  EXPECT_EQ(TerminalText(std::string{'\xE2', '\x80', '\xAE'}), "\\u202e");
  EXPECT_EQ(HtmlText("<a b='&'>"), "&#60;a b=&#39;&#38;&#39;&#62;");
  const std::vector<std::pair<std::string, std::string>> csv = {
      {"a-b", "a-b"},  {"=1+1", "'=1+1"},   {"+x", "'+x"},      {"-x", "'-x"},
      {" @x", "' @x"}, {"\t=x", "\\x09=x"}, {"a;b", "\"a;b\""}, {"=\"a\",", "\"'=\"\"a\"\",\""}};
  for (const auto& [name, field] : csv) EXPECT_EQ(CsvText(name), field);
}

TEST(Text, AnyBytesSurviveJsonAndFitTheirColumn) {
  std::mt19937 random(7);
  const TextList pieces = {"a",        "\"", "\\", "</script>", "\n", "\xFF",
                           "\xE2\x82", "/",  "é",  "層",        ",]"};
  for (int trial = 0; trial < 200; ++trial) {
    std::string name;
    for (auto length = random() % 40; length > 0; --length)
      name += pieces[random() % pieces.size()];
    JsonWriter json;
    const std::string text = json.BeginObject().Field("name", name).Finish();
    EXPECT_EQ(text.find('<'), std::string::npos);
    EXPECT_EQ(JsonReader::Parse(text).Get<std::string>("name"), ValidUtf8(name));
    const auto width = static_cast<int>(random() % 30);
    EXPECT_LE(DisplayWidth(Elide(TerminalText(name), width)), width);
  }
}

TEST(Text, APathKeepsItsNumbersWhenElided) {
  EXPECT_EQ(Elide("transformer_blocks.12/attention/query_3/MatMul +2", 36),
            "transf….12/attent…/query_3/MatMul +2");
}

TEST(Text, NumbersHaveThreeDigitsAndAUnit) {
  EXPECT_EQ(FormatDuration(0.0421), "42 ns");
  EXPECT_EQ(FormatDuration(999.7), "1.00 ms");
  EXPECT_EQ(FormatDuration(-12'340), "-12.3 ms");
  EXPECT_EQ(FormatCount(1200), "1200");
  EXPECT_EQ(FormatCount(0.25), "0.25");
  EXPECT_EQ(FormatCount(45'600'000), "45.6M");
}

TEST(TextTable, ElidesAndThenDropsColumnsToFit) {
  TextTable table({{"Name", Align::kLeft, 8},
                   {"Spare", Align::kRight, 0, 1},
                   {"Time", Align::kRight},
                   {"Empty"}});
  table.AddRow({"abcdefghijkl", "1", "2"});
  table.AddRow({"層層", "3", "4"});
  EXPECT_EQ(table.Render(21, false),
            "Name      Spare  Time\n─────────────────────\nab…hijkl      1     2\n層層          3  "
            "   4\n");
  EXPECT_EQ(table.Render(18, false),
            "Name          Time\n──────────────────\nabcdefghijkl     2\n層層             4\n");
}

TEST(LayerNames, LoseWhatTheyShareButStayDistinct) {
  EXPECT_EQ(ShortenNames({"/net/layer1/layer1.0/conv/Conv", "/net/fc/Gemm", "Relu:7"}),
            (TextList{"layer1.0/conv/Conv", "fc/Gemm", "Relu:7"}));
  EXPECT_EQ(ShortenNames({"m/a/Relu;m/a/Conv", "m/a/Relu;m/a/Add", "m/b/Add;x"}),
            (TextList{"m/a/Relu;m/a/Conv", "m/a/Relu;m/a/Add", "b/Add"}));
}

TEST(LayerNames, ModulesGoDeepEnoughToDivideTheModel) {
  const TextList names = {"/embed/Gather", "/enc/layer.0/q/MatMul", "/enc/layer.0/Add",
                          "/enc/layer.1/q/MatMul", "/Tanh"};
  EXPECT_EQ(ModulePaths(names, 0),
            (TextList{"embed", "enc/layer.0", "enc/layer.0", "enc/layer.1", ""}));
  EXPECT_EQ(ModulePaths(names, 1), (TextList{"embed", "enc", "enc", "enc", ""}));
  EXPECT_EQ(ModulePaths({"a.x.Conv", "b.x.Conv", "Conv_3"}, 1), (TextList{"a", "b", ""}));
}

TEST(Json, IsReadAsPeopleSaveIt) {
  const std::string plain = "{\"a\": [\"é😀,]\"]}";
  const std::u16string wide = u"\uFEFF{\"a\": [\"é😀,]\"]}";
  for (const std::string& text :
       {plain, "\xEF\xBB\xBF" + plain, "My profile\r\n\r\n" + plain + "\r\nnote: done\r\n",
        std::string("{\"A\": [ // Names\n\"é😀,]\",],}"),
        std::string("{\"a\": [\"é😀,]\", /* \"} */ ], // a \" and a ]\n}"),
        std::string(reinterpret_cast<const char*>(wide.data()), 2 * wide.size())}) {
    EXPECT_EQ(JsonReader::Parse(text).Get<TextList>("a").at(0), "é😀,]");
  }
  for (const std::string& text : {std::string(), std::string("[1]"), plain.substr(0, 9),
                                  "{\"a\":" + std::string(9999, '[')}) {
    EXPECT_THROW(JsonReader::Parse(text), Error);
  }
}

TEST(Json, KeepsEveryDigitOfASize) {
  const JsonReader read = JsonReader::Parse(
      R"({"largest": 9223372036854775807, "larger": 9223372036854775808, "step": -1})");
  EXPECT_EQ(read.Get<int64_t>("largest"), INT64_MAX);
  EXPECT_THROW(read.Get<int64_t>("larger"), Error);
  EXPECT_THROW(read.Get<int32_t>("largest"), Error);
  EXPECT_THROW(read.Get<int64_t>("step"), Error);
  EXPECT_EQ(read.AnyNumber().Get<int64_t>("step"), -1);
}

TEST(Text, HalfASurrogatePairIsRefusedAndSwallowsNothing) {
  using namespace std::string_literals;
  EXPECT_EQ(DecodeText("\xFF\xFE\x3D\xD8\x00\xDE,\0"s), "😀,");
  EXPECT_EQ(DecodeText("\xFE\xFF\xD8\x3D\xDE\x00\0,"s), "😀,");
  EXPECT_THROW(DecodeText("\xFF\xFE\x3D\xD8,\0"s), Error);
}

TEST(Text, WidthsAreThoseOfATerminal) {
  EXPECT_EQ(DisplayWidth("a層e\u0301😀◀"), 7);
  EXPECT_EQ(DisplayWidth("\u2705\u05D1\u05B0"), 3);  // A wide tick, and a Hebrew letter and vowel.
}

TEST(Statistics, MatchTheTextbook) {
  const Summary summary = Summarize(std::vector<double>{4, 1, 3, 2, 10});
  EXPECT_DOUBLE_EQ(summary.mean_us, 4);
  EXPECT_DOUBLE_EQ(summary.median_us, 3);
  EXPECT_DOUBLE_EQ(summary.p90_us, 7.6);
  EXPECT_DOUBLE_EQ(summary.std_us, std::sqrt(10));
  EXPECT_NEAR(summary.ci95_us, 2.776 * std::sqrt(12.5 / 5), 1e-9);
}

TEST(Statistics, TheIntervalHoldsEvenWhenNeighbouringRunsAreAlike) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  int covered = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<double> times(500);
    double wander = 0;
    for (double& time : times) time = 100 + (wander = 0.8 * wander + normal(random));
    const Summary summary = Summarize(times);
    covered += std::abs(summary.mean_us - 100) <= summary.ci95_us ? 1 : 0;
  }
  EXPECT_GE(covered, 175);
  EXPECT_LT(covered, 200);
}

}  // namespace
}  // namespace lamina
