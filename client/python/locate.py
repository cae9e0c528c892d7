"""Given the prefix and the directory of libraries, prints where the package goes, and the way from there to those."""

import os
import site
import sys

prefix, libraries = sys.argv[1:]
# meson's own answer for /usr/local is a directory that Debian's Python does not search.
searched = [directory for directory in site.getsitepackages() if directory.startswith(os.path.join(prefix, "lib"))]
usual = os.path.join(prefix, "lib", f"python{sys.version_info.major}.{sys.version_info.minor}", "site-packages")
package = os.path.join([*searched, usual][0], "cpcd")
print(package)
print(os.path.relpath(os.path.join(prefix, libraries), package))
