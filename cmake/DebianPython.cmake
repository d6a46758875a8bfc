# Run by CPack on the staged files. Debian's Python does not look in /usr/lib/python3.N/site-packages.
set(prefix ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
file(MAKE_DIRECTORY ${prefix}/lib/python3/dist-packages)
file(RENAME ${prefix}/${CPACK_MILLRACE_PYTHONDIR}/millrace ${prefix}/lib/python3/dist-packages/millrace)
execute_process(COMMAND find ${prefix}/lib -type d -empty -delete COMMAND_ERROR_IS_FATAL ANY)
