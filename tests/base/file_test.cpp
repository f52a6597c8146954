#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "support/helpers.h"

namespace quern {
namespace {

namespace fs = std::filesystem;

void write_whole(const Path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

std::string content_of(const Path& path) { return std::string(MappedFile::open(path)->text()); }

TEST(AtomicFile, WritesThroughLinks) {
  const TemporaryFolder folder;
  const Path link = folder.path() / "link";
  const Path target = folder.path() / "deep/target";
  create_directory(target.parent_path());
  fs::create_symlink("deep/next", link);
  fs::create_symlink("target", folder.path() / "deep/next");
  for (const char* text : {"new", "replaced"}) {
    write_whole(link, text);
    EXPECT_EQ(content_of(target), text);
    EXPECT_TRUE(is_symlink(link));
  }
  AtomicFile(link).write("abandoned");
  EXPECT_EQ(content_of(target), "replaced");
  EXPECT_EQ(std::distance(fs::directory_iterator(target.parent_path()), {}), 2);
}

TEST(AtomicFile, RefusesAFolderAndALoopOfLinks) {
  const TemporaryFolder folder;
  const Path loop = folder.path() / "loop";
  fs::create_symlink("loop", loop);
  EXPECT_THAT(failure_of(Code::io, [&] { write_whole(loop, ""); }), testing::HasSubstr("symbolic links"));
  EXPECT_THAT(failure_of(Code::io, [&] { write_whole(folder.path(), ""); }), testing::HasSubstr("a folder"));
}

TEST(AtomicFile, KeepsPermissions) {
  const TemporaryFolder folder;
  const Path path = folder.write("private", "old");
  for (const int mode : {0600, 0664}) {
    permissions(path, static_cast<fs::perms>(mode));
    write_whole(path, "new");
    EXPECT_EQ(static_cast<int>(status(path).permissions()), mode);
  }
}

TEST(AtomicFile, WritesToADescriptorAtItsPosition) {
  const TemporaryFolder folder;
  const Path captured = folder.write("captured", "");
  const int descriptor = open(captured.c_str(), O_WRONLY);
  const Path link = folder.path() / "like stdout";
  fs::create_symlink(fmt::format("/dev/fd/{}", descriptor), link);
  write_whole(link, "one ");
  write_whole(link, "two");
  close(descriptor);
  EXPECT_EQ(content_of(captured), "one two");
  EXPECT_TRUE(is_symlink(link));
}

TEST(AtomicFile, WritesToAPipeAndOutlivesItsReader) {
  const TemporaryFolder folder;
  const Path path = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  AtomicFile file(path);
  const int reader = open(path.c_str(), O_RDONLY | O_NONBLOCK);
  file.write("heard");
  std::array<char, 9> bytes = {};
  EXPECT_EQ(read(reader, bytes.data(), 8), 5);
  EXPECT_STREQ(bytes.data(), "heard");
  close(reader);
  EXPECT_THAT(failure_of(Code::io, [&] { file.write("unheard"); }), testing::HasSubstr("Broken pipe"));
  EXPECT_TRUE(is_fifo(path));
}

}  // namespace
}  // namespace quern
