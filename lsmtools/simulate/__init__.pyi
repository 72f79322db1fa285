from .generator import simulate as simulate
from .recipe import read_recipe as read_recipe
from .site_cache import small_site as small_site
from .true_effects import planted as planted
from .true_effects import true_coefficient as true_coefficient
from .true_effects import true_susceptibility as true_susceptibility
