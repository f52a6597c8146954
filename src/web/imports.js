// The package puts its own functions in the place of these. Other threads keep them, and never call them.
addToLibrary({quern_host: () => 0, quern_host_reply: () => {}});
