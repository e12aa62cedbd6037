// Commands, handlers and tasks that rescue are changes too, so `shell` does not get round this.
@id("allowed-modules")
@reason("Use a module from the list.")
forbid (principal, action, resource is Change)
when { resource.stack == "" }
unless {
    ["apt", "assert", "copy", "file", "group", "lineinfile", "package", "service", "systemd", "template", "user"]
        .contains(resource.module) &&
    // A project's own `library/copy.py` is called `copy` too.
    !resource.bridged
};
