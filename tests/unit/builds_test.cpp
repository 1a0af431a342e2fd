#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "inspect/builds/backend.h"
#include "packs/cython/language.h"

namespace pyext::builds {
namespace {

namespace fs = std::filesystem;

class Builds : public testing::Test {
 protected:
  Builds() {
    std::string name = fs::temp_directory_path() / "pyext-builds-XXXXXX";
    folder_ = fs::canonical(::mkdtemp(name.data()));
  }
  ~Builds() override { fs::remove_all(folder_); }

  std::string write(const std::string& name, std::string_view text) const {
    const fs::path path = folder_ / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text;
    return path;
  }

  const fs::path& folder() const { return folder_; }

 private:
  fs::path folder_;
};

TEST_F(Builds, ReadsPyprojectToml) {
  write("pyproject.toml", R"([tool.other]
name = "wrong"
[build-system]  # how it is built
requires = [
  "Foo_Bar[extra] >=1.2, <2",  # it's "needed"
  'tomli; python_version < "3.11"',
  "--index-url=elsewhere",
]
build-backend = 'mesonpy' # not "setuptools"
[project]
name = "My.Package"
)");
  const Project project = Project::read(folder()).value_or(Project{});
  EXPECT_EQ(project.name, "my-package");
  EXPECT_EQ(project.backend, "mesonpy");
  ASSERT_EQ(project.requirements.size(), 2);
  EXPECT_EQ(project.requirements[0].name, "foo-bar");
  EXPECT_EQ(project.requirements[0].minimum, "1.2");
  EXPECT_TRUE(project.requirements[1].is_conditional);
}

TEST_F(Builds, SurvivesSettingsThatAreCutShort) {
  const std::string whole = "[build-system]\nrequires = [\"a\\\"b>=1\", '', # c\n'd']\n[";
  for (size_t size = 0; size <= whole.size(); ++size) {
    write("pyproject.toml", whole.substr(0, size));
    EXPECT_LE(Project::read(folder()).value_or(Project{}).requirements.size(), 2);
  }
}

TEST_F(Builds, FindsWhereAPackageCameFrom) {
  const std::string site = "env/lib/python3.12/site-packages/";
  write("env/pyvenv.cfg", "");
  write(site + "my_pkg-1.10.dist-info/direct_url.json",
        R"({"url": "file:///src/my%20pkg", "dir_info": {"editable": true}})");
  write(site + "damaged-1.dist-info/direct_url.json", R"({"url": 7, "dir_info")");
  const Environment environment = Environment::of_program({write("env/bin/python", "")});
  ASSERT_EQ(environment.distributions.size(), 2);
  EXPECT_EQ(environment.named("damaged")->project, "");
  EXPECT_EQ(environment.named("my-pkg")->project, "/src/my pkg");
  EXPECT_TRUE(environment.named("my-pkg")->editable);
  EXPECT_TRUE(environment.satisfies({.name = "my-pkg", .minimum = "1.9"}));
  EXPECT_FALSE(environment.satisfies({.name = "my-pkg", .minimum = "1.11"}));
}

TEST_F(Builds, NeverGivesPipABareName) {
  const Project project{.folder = fs::current_path() / "geo"};
  const Environment environment{.distributions = {{.name = "pip"}}};
  EXPECT_TRUE(install_command({project, environment}, {}).ends_with(" ./geo"));
}

TEST_F(Builds, GeneratedCodeGetsTheLinesOfItsSourceOnly) {
  const std::string source = write("pkg/a.pyx", "");
  const auto with_lines = cython::language().translation.value_or(Translation{}).with_lines;
  const std::string text = "/* \"pkg/a.pyx\":3\n * x\n*/\nf(\\\n1);\n}\nhelper();";
  const std::string at = "#line 3 \"" + source + "\"\n";
  EXPECT_EQ(with_lines(text, "a.c", source),
            "#line 1 \"a.c\"\n" + at + "/* \"pkg/a.pyx\":3\n * x\n*/\n" + at + "f(\\\n1);\n" + at +
                "}\n#line 7 \"a.c\"\nhelper();\n");
  EXPECT_EQ(with_lines(text, "a.c", write("other/a.pyx", "")), std::nullopt);
}

}  // namespace
}  // namespace pyext::builds
