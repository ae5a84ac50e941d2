"""Routes for the results under /v1/jobs/{job_id}."""

from fastapi import APIRouter

from app.http.caching import NOT_MODIFIED
from app.results.routes import changes, clusters, downloads, samples

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["results"])
for views in (downloads, clusters, samples):
    router.include_router(views.router, responses=NOT_MODIFIED)
router.include_router(changes.router)
