"""One function per command. `privlabel` exports the public ones."""
