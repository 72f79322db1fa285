"""Site files, readers and downloads: a user's files on one aligned, metric grid."""

from lsmtools.sites.site import Site
from lsmtools.sites.spec_file import read_site_file

__all__ = ["Site", "read_site_file"]
