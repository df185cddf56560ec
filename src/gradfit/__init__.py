from gradfit.core.errors import ConvergenceWarning, FitError, InputError
