#include "hub/download.h"

#include <algorithm>
#include <thread>

#include "base/file_lock.h"
#include "base/numbers.h"
#include "base/resumable_file.h"
#include "hub/checksum.h"

namespace quern {
namespace {

// One blob on its way into the cache. The caller holds its lock.
class BlobDownload {
 public:
  BlobDownload(const RemoteFile& file, const std::string& commit, RemoteRepository& remote,
               const RepositoryCache& cache, const Reporter& reporter)
      : file_(file), commit_(commit), remote_(remote), cache_(cache), reporter_(reporter) {}

  void run() {
    if (output_.size() > file_.size) restart();
    const bool resumed = output_.size() > 0;
    hash_earlier_part();
    bool right = complete();
    if (!right && resumed) {
      reporter_.warn(fmt::format("the resumed download of {} is damaged: starting it again", file_.path));
      restart();
      right = complete();
    }
    if (!right) reject("has the wrong checksum");
    output_.commit(cache_.blob(file_));
    report();
  }

 private:
  void report() const { reporter_.progress(file_.path, output_.size(), file_.size); }

  void restart() {
    output_.clear();
    checksum_ = Checksum(file_);
  }

  [[noreturn]] void reject(std::string_view fault) {
    restart();
    fail(Code::bad_file,
         "the download of {} {} and was discarded: try again, and if it recurs, check the proxy or mirror",
         file_.path, fault);
  }

  void hash_earlier_part() {
    constexpr uint64_t step = 16 << 20;
    const auto earlier = MappedFile::open(cache_.unfinished_blob(file_));
    for (uint64_t at = 0; at < output_.size(); at += step) {
      report();
      const Bytes part = earlier->borrow(at, std::min(step, output_.size() - at));
      checksum_.add({reinterpret_cast<const char*>(part.data.data()), part.data.size()});
    }
  }

  // Gets the rest of the file, and says whether the whole is right.
  bool complete() {
    report();
    remote_.persist([this] { request_rest(); }, [this] { report(); }, [this] { return output_.size(); });
    return checksum_.finish() == file_.hash;
  }

  void request_rest() {
    if (output_.size() == file_.size) return;
    remote_.get_file(commit_, file_,
                     {.first_byte = output_.size(),
                      .heartbeat = [this] { report(); },
                      .on_start = [this](const HttpResponse& response) { start(response); },
                      .on_body = [this](std::string_view bytes) { take(bytes); }});
    if (output_.size() < file_.size) throw TransientError(fmt::format("{} arrived cut short", file_.path));
  }

  void start(const HttpResponse& response) {
    if (response.status == 206) {
      if (response.header("CONTENT-RANGE").starts_with(fmt::format("bytes {}-", output_.size()))) return;
      restart();
      throw TransientError(fmt::format("{} sent the wrong part of {}", response.origin, file_.path));
    }
    // Checked first, so that a network's sign-in page does not cost the part that is already here.
    if (const uint64_t size = response.number("CONTENT-LENGTH").value_or(file_.size); size != file_.size) {
      throw TransientError(fmt::format("{} offers {} bytes for {}, which has {}", response.origin,
                                       with_commas(size), file_.path, with_commas(file_.size)));
    }
    restart();  // the whole file is coming, whatever range was asked for
  }

  void take(std::string_view bytes) {
    if (bytes.size() > file_.size - output_.size()) reject("is longer than the hub's listing says");
    output_.append(bytes);
    checksum_.add(bytes);
  }

  const RemoteFile& file_;
  const std::string& commit_;
  RemoteRepository& remote_;
  const RepositoryCache& cache_;
  const Reporter& reporter_;
  ResumableFile output_{cache_.unfinished_blob(file_)};
  Checksum checksum_{file_};
};

uint64_t bytes_so_far(const RemoteFile& file, const RepositoryCache& cache) {
  // In this order, since another process may be renaming the first to the second.
  const uint64_t unfinished = size_on_disk(cache.unfinished_blob(file)).value_or(0);
  return size_on_disk(cache.blob(file)) == file.size ? file.size : std::min(unfinished, file.size);
}

void require_room(const std::vector<RemoteFile>& files, const RepositoryCache& cache) {
  const Path folder = cache.blob(files.front()).parent_path();
  std::error_code error;
  const auto disk = std::filesystem::space(folder, error);
  if (error || disk.capacity == 0) return;  // some network disks do not say
  uint64_t needed = 0;
  for (const RemoteFile& file : files) {
    needed += std::min(file.size - bytes_so_far(file, cache), UINT64_MAX - needed);
  }
  if (needed > disk.available) {
    fail(Code::io, "the download needs {} more bytes, but the disk of {} has {} free", with_commas(needed),
         to_utf8(folder), with_commas(disk.available));
  }
}

}  // namespace

void download_files(const std::vector<RemoteFile>& files, const std::string& commit, RemoteRepository& remote,
                    const RepositoryCache& cache, const Reporter& reporter) {
  const auto is_in_place = [&](const RemoteFile& file) {
    return size_on_disk(cache.entry(commit, file.path)) == file.size;
  };
  std::vector<RemoteFile> wanted = files;
  std::erase_if(wanted, is_in_place);
  if (wanted.empty()) return;
  for (const RemoteFile& file : wanted) remote.require_hash(file);
  cache.create_folders();
  require_room(wanted, cache);

  for (const RemoteFile& file : wanted) {
    FileLock lock(cache.lock(file));
    while (!lock.try_lock()) {
      reporter.progress(file.path + " (waiting for another download)", bytes_so_far(file, cache), file.size);
      std::this_thread::sleep_for(heartbeat_interval);
    }
    if (is_in_place(file)) continue;
    if (size_on_disk(cache.blob(file)) != file.size)
      BlobDownload(file, commit, remote, cache, reporter).run();
    cache.link(commit, file);
  }
}

}  // namespace quern
