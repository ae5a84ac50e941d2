"""The HTTP client, with one method per API operation."""

from app.client.jobs import JobMethods
from app.client.results import ResultMethods


class Client(JobMethods, ResultMethods):
    """A connection to a LoomSC server.

    Every method raises `ApiError` for an error response and `ConnectionFailed` for no response.

    Parameters
    ----------
    url : str, optional
        The server's base URL. The scheme defaults to `http://`.
    api_key : str, optional
        The key, if the server requires one.
    timeout : float, optional
        The maximum time in seconds without data from the server.
    max_retries : int, optional
        How often a GET, upload or submission is retried after a connection error, 502, 503 or 504.
    """
