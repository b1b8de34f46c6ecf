"""Errors that a user can act on. Each message names the file, the cause and the remedy."""


class NcarsError(Exception):
    """Base of every expected failure. The command line prints these without a traceback."""


class FormatError(NcarsError, ValueError):
    """A file or an array is not what it should be."""


class AlignmentError(NcarsError):
    """A second camera's video cannot be matched with a recording."""


class DatasetError(NcarsError, ValueError):
    """A dataset cannot be read, written or trained on."""


class SettingsError(NcarsError, ValueError):
    """A setting is unknown, out of range, or at odds with earlier results."""


class ModelError(NcarsError):
    """A detector or a saved model cannot be had or used."""


class ProjectError(NcarsError):
    """A project folder cannot be opened or cannot do what was asked."""
