from .chapter import Chapter as Chapter
from .estimate_text import describe_gain as describe_gain
from .estimate_text import format_estimate as format_estimate
from .published import read_published as read_published
