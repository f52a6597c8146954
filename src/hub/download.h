#pragma once

#include <string>
#include <vector>

#include "hub/cache.h"
#include "hub/remote.h"

namespace quern {

// Puts the files into the commit's snapshot, in order, downloading those whose blobs the cache lacks. A blob
// gets its name only once its checksum is right.
void download_files(const std::vector<RemoteFile>& files, const std::string& commit, RemoteRepository& remote,
                    const RepositoryCache& cache, const Reporter& reporter);

}  // namespace quern
