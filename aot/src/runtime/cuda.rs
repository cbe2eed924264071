//! The struct layouts and the enumerators of the CUDA driver that the host code is compiled with.
//!
//! A bundle is built without CUDA's headers, so they are written here. The tests compare each with
//! cudarc's bindings, which are generated from those headers.

use ferrocute_ir::{DType, TensorMapParams};

// `CUlaunchConfig`: the grid's and the block's extents as six `unsigned`, and then these.
pub const CONFIG_SHARED: usize = 24;
pub const CONFIG_STREAM: usize = 32;
pub const CONFIG_ATTRIBUTES: usize = 40;
pub const CONFIG_ATTRIBUTE_COUNT: usize = 48;
pub const CONFIG_SIZE: usize = 56;

// `CUlaunchAttribute`: an `int` that says which, and a value.
pub const ATTRIBUTE_VALUE: usize = 8;
pub const ATTRIBUTE_SIZE: usize = 72;

// `CUlaunchAttributeID`.
pub const COOPERATIVE: i64 = 2;
pub const CLUSTER_DIMENSION: i64 = 4;
pub const PROGRAMMATIC_STREAM_SERIALIZATION: i64 = 6;
pub const PROGRAMMATIC_EVENT: i64 = 7;
pub const LAUNCH_COMPLETION_EVENT: i64 = 12;

// `CUdevice_attribute`.
pub const MULTIPROCESSOR_COUNT: i64 = 16;
pub const COMPUTE_CAPABILITY_MAJOR: i64 = 75;
pub const COMPUTE_CAPABILITY_MINOR: i64 = 76;
pub const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: i64 = 97;

// `CUfunction_attribute`.
pub const MAX_DYNAMIC_SHARED_SIZE_BYTES: i64 = 8;
pub const NON_PORTABLE_CLUSTER_SIZE_ALLOWED: i64 = 14;

// `CUresult`.
pub const COOPERATIVE_LAUNCH_TOO_LARGE: i64 = 720;

/// The arguments of `cuTensorMapEncodeTiled` that are known while compiling: the data type, rank,
/// interleave, swizzle, L2 promotion and fill; then the box, and each dimension's element stride.
pub fn tensor_map_words(map: &TensorMapParams) -> Vec<u32> {
    let (options, rank) = (&map.options, map.tile.len());
    let dtype = match map.dtype {
        DType::F32 if options.rounds_to_tf32 => 11 + u32::from(options.flushes_subnormals),
        DType::F32 if options.flushes_subnormals => 10,
        DType::I32 => 3,
        DType::I64 => 5,
        DType::F16 => 6,
        DType::F32 => 7,
        DType::F64 => 8,
        DType::BF16 => 9,
        // The unsigned types of 1, 2, 4 and 8 bytes.
        other => other.bytes() / 2,
    };
    // Each of these enumerations starts with "none", and then doubles the bytes.
    let [interleave, swizzle, promotion] =
        [options.interleave_bytes / 8, map.swizzle_bytes / 16, options.l2_promotion_bytes / 32]
            .map(|it| it.checked_ilog2().unwrap_or(0));
    let head = [dtype, rank as u32, interleave, swizzle, promotion, options.fills_nan.into()];
    let steps = (0..rank).map(|it| options.element_strides.get(it).copied().unwrap_or(1));
    head.into_iter().chain(map.tile.iter().copied()).chain(steps).collect()
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use cudarc::driver::sys::{self, CUlaunchAttribute, CUlaunchConfig as Config};
    use ferrocute_ir::TensorMapOptions;

    use super::*;

    #[test]
    fn the_launch_configuration_has_the_drivers_layout() {
        let grid = [
            offset_of!(Config, gridDimX),
            offset_of!(Config, gridDimY),
            offset_of!(Config, gridDimZ),
        ];
        let block = [
            offset_of!(Config, blockDimX),
            offset_of!(Config, blockDimY),
            offset_of!(Config, blockDimZ),
        ];
        assert_eq!([grid, block], [[0, 4, 8], [12, 16, 20]]);
        assert_eq!(CONFIG_SHARED, offset_of!(Config, sharedMemBytes));
        assert_eq!(CONFIG_STREAM, offset_of!(Config, hStream));
        assert_eq!(CONFIG_ATTRIBUTES, offset_of!(Config, attrs));
        assert_eq!(CONFIG_ATTRIBUTE_COUNT, offset_of!(Config, numAttrs));
        assert_eq!((CONFIG_SIZE, 8), (size_of::<Config>(), align_of::<Config>()));
    }

    #[test]
    fn a_launch_attribute_has_the_drivers_layout() {
        macro_rules! value_offsets {
            ($member:ident: $($field:ident),*) => {
                [$(offset_of!(sys::CUlaunchAttributeValue, $member.$field)),*]
            };
        }
        assert_eq!(offset_of!(CUlaunchAttribute, id), 0);
        assert_eq!(ATTRIBUTE_VALUE, offset_of!(CUlaunchAttribute, value));
        assert_eq!(ATTRIBUTE_SIZE, size_of::<CUlaunchAttribute>());
        // `launch_attributes` packs these fields into two words.
        assert_eq!(value_offsets!(clusterDim: x, y, z), [0, 4, 8]);
        assert_eq!(value_offsets!(launchCompletionEvent: event, flags), [0, 8]);
        assert_eq!(
            value_offsets!(programmaticEvent: event, flags, triggerAtBlockStart),
            [0, 8, 12]
        );
    }

    #[test]
    fn the_enumerators_are_the_drivers() {
        use sys::CUdevice_attribute::*;
        use sys::CUfunction_attribute::*;
        use sys::CUlaunchAttributeID::*;
        use sys::CUresult::*;
        macro_rules! check {
            ($($ours:ident = $theirs:ident,)*) => { $(assert_eq!($ours, $theirs as i64);)* };
        }
        check! {
            COOPERATIVE = CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
            CLUSTER_DIMENSION = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
            PROGRAMMATIC_STREAM_SERIALIZATION = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            PROGRAMMATIC_EVENT = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT,
            LAUNCH_COMPLETION_EVENT = CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT,
            MULTIPROCESSOR_COUNT = CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            COMPUTE_CAPABILITY_MAJOR = CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            COMPUTE_CAPABILITY_MINOR = CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            MAX_DYNAMIC_SHARED_SIZE_BYTES = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            NON_PORTABLE_CLUSTER_SIZE_ALLOWED = CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
            COOPERATIVE_LAUNCH_TOO_LARGE = CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
        }
    }

    #[test]
    fn a_tensor_map_has_the_drivers_size_and_enumerators() {
        use sys::CUtensorMapDataType::*;
        use sys::CUtensorMapFloatOOBfill::*;
        use sys::CUtensorMapInterleave::*;
        use sys::CUtensorMapL2promotion::*;
        use sys::CUtensorMapSwizzle::*;
        assert_eq!(TensorMapParams::SLOT.bytes as usize, size_of::<sys::CUtensorMap>());
        let word = |index: usize, change: &dyn Fn(&mut TensorMapParams)| {
            let options = TensorMapOptions::default();
            let mut map =
                TensorMapParams { dtype: DType::F32, tile: vec![8], swizzle_bytes: 0, options };
            change(&mut map);
            tensor_map_words(&map)[index]
        };
        for (dtype, expected) in [
            (DType::U8, CU_TENSOR_MAP_DATA_TYPE_UINT8),
            (DType::I16, CU_TENSOR_MAP_DATA_TYPE_UINT16),
            (DType::U32, CU_TENSOR_MAP_DATA_TYPE_UINT32),
            (DType::I32, CU_TENSOR_MAP_DATA_TYPE_INT32),
            (DType::U64, CU_TENSOR_MAP_DATA_TYPE_UINT64),
            (DType::I64, CU_TENSOR_MAP_DATA_TYPE_INT64),
            (DType::F16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16),
            (DType::F64, CU_TENSOR_MAP_DATA_TYPE_FLOAT64),
            (DType::BF16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16),
        ] {
            assert_eq!(word(0, &|map| map.dtype = dtype), expected as u32, "{dtype}");
        }
        for (flags, expected) in [
            ((false, false), CU_TENSOR_MAP_DATA_TYPE_FLOAT32),
            ((false, true), CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ),
            ((true, false), CU_TENSOR_MAP_DATA_TYPE_TFLOAT32),
            ((true, true), CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ),
        ] {
            let set = |map: &mut TensorMapParams| {
                (map.options.rounds_to_tf32, map.options.flushes_subnormals) = flags;
            };
            assert_eq!(word(0, &set), expected as u32);
        }
        assert_eq!(
            [0, 16, 32].map(|bytes| word(2, &|map| map.options.interleave_bytes = bytes)),
            [
                CU_TENSOR_MAP_INTERLEAVE_NONE,
                CU_TENSOR_MAP_INTERLEAVE_16B,
                CU_TENSOR_MAP_INTERLEAVE_32B
            ]
            .map(|it| it as u32)
        );
        assert_eq!(
            [0, 32, 64, 128].map(|bytes| word(3, &|map| map.swizzle_bytes = bytes)),
            [
                CU_TENSOR_MAP_SWIZZLE_NONE,
                CU_TENSOR_MAP_SWIZZLE_32B,
                CU_TENSOR_MAP_SWIZZLE_64B,
                CU_TENSOR_MAP_SWIZZLE_128B
            ]
            .map(|it| it as u32)
        );
        assert_eq!(
            [0, 64, 128, 256].map(|bytes| word(4, &|map| map.options.l2_promotion_bytes = bytes)),
            [
                CU_TENSOR_MAP_L2_PROMOTION_NONE,
                CU_TENSOR_MAP_L2_PROMOTION_L2_64B,
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CU_TENSOR_MAP_L2_PROMOTION_L2_256B
            ]
            .map(|it| it as u32)
        );
        assert_eq!(
            word(5, &|map| map.options.fills_nan = true),
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA as u32
        );
    }
}
