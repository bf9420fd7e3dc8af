from . import d3d12 as d3d12
from ._errors import InputError as InputError
from ._errors import InputWarning as InputWarning
from .examples import example as example
from .heaps.failure import explain_failure as explain_failure
from .heaps.fragmentation import fragmentation as fragmentation
from .heaps.snapshot import snapshot as snapshot
from .heaps.summary import summary as summary
from .io.loading import load as load
from .io.netcdf import save as save
from .model.tables import table as table
from .model.validation import validate as validate
from .widgets.heap_map import HeapMap as HeapMap

__version__: str
