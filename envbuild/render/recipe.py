"""An environment as the recipe that `install` follows."""

from envbuild.folder.environment import Environment
from envbuild.folder.recipe import OwnPackage, Recipe
from envbuild.render.files import image_variables


def recipe_of(environment: Environment) -> Recipe:
    sources, workspace = environment.sources, environment.workspace
    packages = [OwnPackage(local.name, local.path, False, local.native, local.cuda) for local in sources.locals]
    for local in workspace.editable if workspace else ():
        packages.append(OwnPackage(local.name, local.path, True, local.native, local.cuda and sources.editable_cuda))
    return Recipe(
        variables=tuple((name, value) for name, value, _ in image_variables(environment)),
        cuda_variables=sources.variables,
        editable_variables=workspace.variables if workspace else (),
        packages=tuple(packages),
        headers=sources.headers,
        nvcc_stays=sources.nvcc_stays,
        lenient=sources.lenient,
    )
