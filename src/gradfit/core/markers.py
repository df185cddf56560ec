"""pluggy's decorators, for declaring a hook and for implementing one."""

import pluggy

hookspec = pluggy.HookspecMarker("gradfit")
hookimpl = pluggy.HookimplMarker("gradfit")
