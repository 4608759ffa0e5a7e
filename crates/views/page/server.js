// Questions to the kflame that serves this page.

/** There is no answer if the server has gone. @param {string} path */
export async function askServer(path) {
  const token = location.pathname.split("/")[1];
  try {
    const response = await fetch(`/${token}/${path}`);
    return response.ok ? new Uint8Array(await response.arrayBuffer()) : undefined;
  } catch {
    return undefined;
  }
}
