#include "hub/hub.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/contained_path.h"
#include "base/printable.h"
#include "hub/download.h"

namespace quern {
namespace {

// A model whose files are all in the cache.
struct Found {
  std::string commit;
  FileChoice choice;
};

// All that a fetch writes is in the cache, so its faults of I/O share one remedy.
Error with_way_out(const Error& error) {
  if (error.code() != Code::io) return error;
  return {Code::io,
          fmt::format("{}; free some space, or set HF_HUB_CACHE to a writable folder on another disk",
                      error.what())};
}

class Fetch {
 public:
  Fetch(const HubName& name, const HubSettings& settings, const Reporter& reporter, const HubNeeds& needs)
      : name_(name),
        settings_(settings),
        reporter_(reporter),
        needs_(needs),
        cache_(settings.cache, name.repository) {}

  HubModel run() const {
    const auto [commit, choice] = settings_.offline ? find_offline() : find_online();
    if (!choice.remark.empty()) reporter_.warn(choice.remark);
    if (choice.is_folder) return {cache_.snapshot(commit), name_.quant};
    return {cache_.entry(commit, choice.files.front()), ""};
  }

 private:
  Found find_offline() const {
    try {
      return find_cached();
    } catch (const Error& error) {
      if (error.code() != Code::not_found) throw;
      fail(Code::not_found, "{}; or leave offline mode (unset HF_HUB_OFFLINE) to download it", error.what());
    }
  }

  Found find_online() const {
    std::optional<Found> cached = if_possible([&] { return find_cached(); });
    try {
      RemoteRepository remote(name_.repository, settings_, reporter_);
      const Revision revision = remote.latest(/*in_a_hurry=*/cached.has_value());
      std::optional<Found> current =
          if_possible([&] { return find_in_snapshot(revision.commit, revision.files, name_.repository); });
      // If the cached commit is the latest and does not suffice, the name means files other than those
      // cached.
      if (!current && cached && cached->commit == revision.commit && !revision.files.empty()) cached.reset();
      if (!current) current = download(remote, revision.commit);
      // Last, so that an update which fails leaves the earlier commit in use. So does one without weights.
      if (needs_.weights || !current->choice.is_folder || !cache_.main_commit()) {
        cache_.set_main_commit(revision.commit);
      }
      return *current;
    } catch (...) {
      const Error error = with_way_out(current_error());
      if (!cached || error.code() == Code::cancelled) throw Error(error);
      reporter_.warn(fmt::format("using the cached copy of {}, which may be out of date: {}",
                                 name_.repository, error.what()));
      return *cached;
    }
  }

  Found find_cached() const {
    const std::optional<std::string> commit = cache_.main_commit();
    if (!commit) {
      fail(Code::not_found, "{} is not in the cache at {}: set HF_HUB_CACHE to a cache that has it",
           name_.repository, to_utf8(settings_.cache));
    }
    return find_in_snapshot(*commit, cache_.files(*commit), "the cached copy of " + name_.repository);
  }

  // Chooses among `candidates`, and fails unless the snapshot has every file of that choice.
  Found find_in_snapshot(const std::string& commit, const FileNames& candidates,
                         const std::string& place) const {
    Found found{commit, choose_files(candidates, name_.quant, place, needs_)};
    const FileNames present = cache_.files(commit);
    require_all(found.choice.files, present, place);
    require_all(shards_of(found), present, place);
    return found;
  }

  Found download(RemoteRepository& remote, const std::string& commit) const {
    const RemoteFiles listing = remote.list(commit);
    FileNames listed;
    for (const auto& [path, file] : listing) listed.insert(path);
    const auto get = [&](const std::vector<std::string>& paths) {
      require_all(paths, listed, name_.repository);
      std::vector<RemoteFile> files(paths.size());
      std::ranges::transform(paths, files.begin(), [&](const std::string& path) { return listing.at(path); });
      download_files(files, commit, remote, cache_, reporter_);
    };
    Found found{commit, choose_files(listed, name_.quant, name_.repository, needs_)};
    if (found.choice.is_folder && !name_.quant.empty() && needs_.check_quant) needs_.check_quant(name_.quant);
    get(found.choice.files);
    get(shards_of(found));
    get(unchanged_ggufs(listing));
    return found;
  }

  // Offline mode sees only the newest snapshot, so the other quants that the user has must move along to it.
  std::vector<std::string> unchanged_ggufs(const RemoteFiles& listing) const {
    std::vector<std::string> paths;
    for (const auto& [path, file] : listing) {
      if (path.ends_with(".gguf") && is_contained_path(path) && is_hex_digest(file.hash, 64) &&
          size_on_disk(cache_.blob(file)) == file.size) {
        paths.push_back(path);
      }
    }
    return paths;
  }

  // The files that the choice's index names, if it has one.
  std::vector<std::string> shards_of(const Found& found) const {
    if (found.choice.files.back() != safetensors_index_name) return {};
    const Path index = cache_.entry(found.commit, safetensors_index_name);
    const FileNames shards = read_shard_names(MappedFile::open(index)->text(), to_utf8(index));
    return {shards.begin(), shards.end()};
  }

  // Every name from outside passes through here before it becomes a path.
  static void require_all(const std::vector<std::string>& needed, const FileNames& available,
                          std::string_view place) {
    constexpr size_t most_named = 8;
    std::string names;
    size_t missing = 0;
    for (const std::string& path : needed) {
      if (!is_contained_path(path)) {
        fail(Code::bad_file,
             "{} names the file \"{}\", which could lie outside the cache: use another repository", place,
             printable(path));
      }
      if (!available.contains(path) && ++missing <= most_named) names += (missing > 1 ? ", " : "") + path;
    }
    if (missing > most_named) names += fmt::format(" and {} more", missing - most_named);
    if (missing > 0) fail(Code::not_found, "{} lacks {}: use a complete copy of the model", place, names);
  }

  // What the cache cannot give, the hub is asked for. A fault that matters shows again there.
  template <class Find>
  static std::optional<Found> if_possible(Find find) {
    try {
      return find();
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  const HubName& name_;
  const HubSettings& settings_;
  const Reporter& reporter_;
  const HubNeeds& needs_;
  RepositoryCache cache_;
};

}  // namespace

HubModel fetch_model(const HubName& name, const HubSettings& settings, const Reporter& reporter,
                     const HubNeeds& needs) {
  const std::string text = name.quant.empty() ? name.repository : name.repository + ":" + name.quant;
  const std::optional<HubName> checked = parse_hub_name(text);
  if (!checked)
    fail(Code::invalid_argument, "\"{}\" is not a hub name: write owner/name[:QUANT]", printable(text));
  if (settings.cache.empty()) {
    fail(Code::invalid_argument, "there is no folder to keep {} in: set HF_HOME", name.repository);
  }
  return Fetch(*checked, settings, reporter, needs).run();
}

}  // namespace quern
