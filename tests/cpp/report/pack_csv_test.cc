#include "report/buffers/pack_csv.h"

#include <gtest/gtest.h>

#include "error_of.h"
#include "text/csv_table.h"

namespace lamina {
namespace {

TEST(PackCsvTest, ReadsTablesAsPeopleSaveThem) {
  std::string utf16 = "\xFF\xFE";
  for (const char letter : std::string("id\tlower\tupper\tsize\na\t0\t2\t4096\nb\t1\t3\t16")) {
    utf16 += {letter, '\0'};
  }
  const std::string tables[] = {
      "id,lower,upper,size\na,0,2,4096\nb,1,3,16\n",
      "\xEF\xBB\xBFID;Lower;UPPER;Size \r\na;0;2;4 096\r\n\r\nb;1;3;16,0\r\n;;;\r\n",
      "Buffers, by size\n\nsize,end,begin,buffer,hint,note\n\"4,096\",1,0,a,7,x\n1.6e1,2,1,b,,\n",
      "sep=;\r\"id\"; \"start\"; \"upper\"; \"size\";\ra; 0; 2; 4096.0;\rb; 1; 3; 16;",
      "```csv\nid,lower,upper,size\na,0,2,4.096E+03\n  \nb,1,3,16\n```\n",
      utf16};
  for (const std::string& table : tables) {
    EXPECT_EQ(PackCsv(table, std::nullopt).csv,
              "id,lower,upper,size,offset\na,0,2,4096,0\nb,1,3,16,4096\n")
        << table;
  }
  EXPECT_EQ(ParseWholeNumber("1.048.576", ';'), 1048576);
  EXPECT_EQ(ParseWholeNumber("-1,024.00", '\t'), -1024);
  EXPECT_EQ(ParseWholeNumber("0.000000e+00", ','), 0);
}

TEST(PackCsvTest, HonoursAlignmentPinsAndGaps) {
  const PlanReport packed = PackCsv(
      "id,lower,upper,size,alignment,offset,gaps\n"
      "\"a,1\",0,9,10,,0,3-6\nb,3,6,10,,,\nc,0,9,4,8,,\n",
      20);
  EXPECT_EQ(packed.csv,
            "id,lower,upper,size,alignment,gaps,offset\n"
            "\"a,1\",0,9,10,1,3-6,0\nb,3,6,10,1,,0\nc,0,9,4,8,,16\n");
  EXPECT_EQ(packed.summary,
            "capacity 20 fits: packed 3 buffers in 20 bytes, 6 over the lower bound of 14");
  EXPECT_EQ(packed.buffers.at(2).offset_bytes, 16);
  const PlanReport impossible = PackCsv("id,lower,upper,size\na,0,1,8\nb,0,1,8\n", 15);
  EXPECT_FALSE(impossible.fits);
  EXPECT_TRUE(impossible.summary.starts_with("capacity 15 is proved impossible"));
}

TEST(PackCsvTest, AnIdInAnotherEncodingComesBackAsItWas) {
  EXPECT_EQ(PackCsv("id,lower,upper,size\ncaf\xE9,0,1,8\n", std::nullopt).csv,
            "id,lower,upper,size,offset\ncaf\xE9,0,1,8,0\n");
}

TEST(PackCsvTest, AnIdIsNoFormula) {
  const PlanReport packed = PackCsv("id,lower,upper,size\n=1+1,0,1,8\n", std::nullopt);
  EXPECT_EQ(packed.csv, "id,lower,upper,size,offset\n'=1+1,0,1,8,0\n");
  EXPECT_EQ(packed.buffers.at(0).name, "=1+1");
}

TEST(PackCsvTest, ErrorsNameTheLineAndTheCause) {
  const std::string header = "id,lower,upper,size\n";
  const std::pair<std::string, std::string> cases[] = {
      {"", "there is no header row"},
      {"id,lower,size\n", "line 1: the header has no column 'upper'"},
      {"id,lower,upper,end,size\n", "the columns 'upper' and 'end' mean the same"},
      {header + "a,0,2,NaN\n", "line 2: column 'size': 'NaN' is not a whole number"},
      {header + "a,0,2,1.5\n", "'1.5' is not a whole number"},
      {header + "a,0,2,1.000\n", "may mark thousands or decimals"},
      {header + "\na,0,2\n", "line 3: column 'size': the value is missing"},
      {header + "a,0,2,1,024\n", "it has 5 values, and the header has 4 columns"},
      {header + "a,3,2,8\n", "line 2: its life ends at 2, before it starts at 3"},
      {header + "a,0,2,-8\n", "its size, -8, is negative"},
      {header + "a,0,2,1e30\n", "does not fit in 64 bits"},
      {header + "a,0,2,9e18\nb,0,2,9e18\n", "does not fit in 64 bits"},
      {header + "\"a,0,2,8\n", "line 2: a quote is never closed"},
      {header + "a,0,2,8\nb,1,3,8\nTotal,1,5,16\n", "line 4: this is a row of totals"},
      {"id,lower,upper,size,offset\na,0,2,8,0\nb,1,3,8,4\n", "buffers 'a' and 'b' overlap"},
  };
  for (const auto& test : cases) {
    const std::string message = ErrorOf([&] { PackCsv(test.first, std::nullopt); });
    EXPECT_NE(message.find(test.second), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace lamina
