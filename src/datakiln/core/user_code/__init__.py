"""The user's own functions, which a config names as `file.py:name` or `package.module:name`.

Planning calls `code_files`, which imports nothing. A job makes a `UserFunction`.
"""

from datakiln.core.user_code.code_files import Reference, code_files
from datakiln.core.user_code.function import USER_ERRORS, UserFunction, explain

__all__ = ["USER_ERRORS", "Reference", "UserFunction", "code_files", "explain"]
