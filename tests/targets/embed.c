/* Embeds Python and names some of its objects, so that the linker copies them into this program. */
#include <Python.h>

int main(int count, char **arguments)
{
    PyObject *volatile named[] = {Py_None, Py_True, (PyObject *)&PyDict_Type, (PyObject *)&PyCode_Type,
                                  (PyObject *)&PyUnicode_Type, (PyObject *)&PyContext_Type};
    return named[0] ? Py_BytesMain(count, arguments) : 1;
}
