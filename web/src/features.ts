// What this browser's WebAssembly can do, found by validating the smallest modules that need it.

const header = [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
const section = (id: number, ...content: number[]) => [id, content.length, ...content];
const zeroVector = [0x41, 0, 0xfd, 0x0f];  // i32.const 0, i8x16.splat
const relaxedSwizzle = [0xfd, 0x80, 0x02];

function validates(...sections: number[][]): boolean {
  return WebAssembly.validate(new Uint8Array([...header, ...sections.flat()]));
}

// A module with one function, which returns a vector.
function validatesCode(...code: number[]): boolean {
  const body = [0, ...code, 0x0b];
  return validates(section(1, 1, 0x60, 0, 1, 0x7b), section(3, 1, 0), section(10, 1, body.length, ...body));
}

export const hasSimd = () => typeof WebAssembly === 'object' && validatesCode(...zeroVector);
export const hasRelaxedSimd = () => validatesCode(...zeroVector, ...zeroVector, ...relaxedSwizzle);
export const hasMemory64 = () => validates(section(5, 1, 0x04, 0));
